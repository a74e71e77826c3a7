#pragma once

#include "core/trace/trace.h"

namespace stepscope {

/// The calls of functions and modules in a trace that was recorded with stacks, or by the LibTorch worker.
class PythonFrames {
public:
    static constexpr std::string_view modulePrefix = "nn.Module: ";

    /// Keeps the call only if it is of a module, or of a function outside PyTorch.
    void add(std::string_view escapedName, std::string_view thread, Span span);

    /// A function has only the line of its definition. A module's path is made of its callers' classes,
    /// unless its name gives one, as in "nn.Module: Linear at layers.3.query".
    [[nodiscard]] CodeTrack track() &&;

private:
    struct Call {
        Span span;
        std::uint32_t name = 0;
    };

    NameTable names_;
    std::map<std::string, std::vector<Call>, std::less<>> threads_;
    std::size_t calls_ = 0;
};

} // namespace stepscope
