#pragma once

#include "tests/collector/cupti_standin.h"

#include <thread>
#include <vector>

namespace stepscope::test {

inline constexpr unsigned launchKernelFunction = 211;

/// Several threads each launch this many kernels named "flood", as fast as they can.
inline void floodWithLaunches(unsigned threads, std::int64_t launches) {
    std::vector<std::jthread> launchers;
    for (unsigned thread = 0; thread < threads; ++thread) {
        launchers.emplace_back([=] {
            for (std::int64_t launch = 0; launch < launches; ++launch) {
                const std::int64_t now = standinNow();
                const auto id = static_cast<unsigned>(1'000'000 + launch * threads + thread);
                standinCall(false, launchKernelFunction, now - 20, now - 10, thread, id);
                standinKernel("flood", now - 10, now, 1, thread, id);
            }
        });
    }
}

} // namespace stepscope::test
