#include "core/launch/pipe.h"

#include "core/base/error.h"

#include <array>
#include <fcntl.h>
#include <unistd.h>

namespace stepscope {

Pipe Pipe::open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw Error("Cannot open a pipe: " + lastSystemError());
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

} // namespace stepscope
