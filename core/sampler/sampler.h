#pragma once

#include <filesystem>
#include <memory>

namespace stepscope {

/// While it lives, a thread journals the machine's facts, every GPU, and the CPU and memory use of this
/// process and its descendants.
class Sampler {
public:
    explicit Sampler(const std::filesystem::path& journalFolder);
    ~Sampler();
    Sampler(const Sampler&) = delete;
    Sampler& operator=(const Sampler&) = delete;

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace stepscope
