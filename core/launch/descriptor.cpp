#include "core/launch/descriptor.h"

#include "core/run/error.h"

#include <array>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace stepscope {

void Descriptor::reset() {
    if (number_ >= 0) {
        close(std::exchange(number_, -1));
    }
}

Pipe Pipe::open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw Error(std::string("Cannot open a pipe: ") + std::strerror(errno));
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

} // namespace stepscope
