#pragma once

#include <sys/mman.h>

#include <memory>
#include <vector>

namespace stepscope {

/// Reserves room in huge pages where the kernel has them, which spares a long array most of its page faults
/// and address translations.
template <typename Element>
void reserveInHugePages(std::vector<Element>& elements, std::size_t count) {
    constexpr std::size_t hugePage = std::size_t{2} << 20U;
    elements.reserve(count);
    void* start = elements.data();
    if (std::size_t bytes = count * sizeof(Element);
        std::align(hugePage, hugePage, start, bytes) != nullptr) {
        ::madvise(start, bytes / hugePage * hugePage, MADV_HUGEPAGE);
    }
}

} // namespace stepscope
