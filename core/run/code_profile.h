#pragma once

#include "core/run/phase.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

// Where in the code the first rank's captured steps went. docs/attribution.md has the method.
namespace stepscope {

struct SourceLine {
    std::string file; ///< Empty where the line is not known.
    int line = 0;
    std::string function;

    auto operator<=>(const SourceLine&) const = default;
};

struct CodePlace {
    std::string module;     ///< The path of the innermost one that runs, if any.
    SourceLine line;        ///< The user's innermost line; a library's where the stack has none.
    SourceLine library;     ///< The innermost frame beneath it of a library other than PyTorch.
    bool inPytorch = false; ///< In the module's hooks or dispatch, or in a layer of PyTorch's own.

    auto operator<=>(const CodePlace&) const = default;
};

/// Repeated blocks are one module, with `*` for their index.
struct ModuleInfo {
    std::string path;
    std::string className;
    std::string parent; ///< The module that first called it.
    std::int64_t instances = 1;
    double calls = 0;         ///< A step, without recomputation.
    bool unoptimized = false; ///< Its parameters get gradients, and no optimizer holds any of them.

    bool operator==(const ModuleInfo&) const = default;
};

/// One operator at one place, or the time between operators there. Figures are a step, and times are seconds
/// as profiled. The backward pass has the place of its forward operator.
struct CodeCost {
    std::size_t place = 0; ///< Index into CodeProfile::places.
    Phase phase = Phase::Other;
    bool recomputed = false;
    std::string caller; ///< The operator that Python called, or the backward pass's node.
    std::string name;   ///< The caller, or one within it whose work is known. Empty between operators.
    std::string shapes;
    double calls = 0;
    double callerCalls = 0;
    double events = 0; ///< What the profiler recorded here, in units of one operator's cost.
    double host = 0;
    double idle = 0;      ///< The part of the host's time in which no GPU worked.
    double device = 0;    ///< Of the kernels and copies launched here.
    double transfers = 0; ///< The part of that between the host and the GPU.
    double syncs = 0;
    std::optional<double> flops; ///< Of one call, like bytes. Only matrix work counts.
    std::optional<double> bytes;

    bool operator==(const CodeCost&) const = default;
};

struct GraphBreak {
    SourceLine line;
    std::string reason;

    bool operator==(const GraphBreak&) const = default;
};

/// By file and line.
using SourceText = std::map<std::pair<std::string, int>, std::string>;

struct CodeProfile {
    std::vector<CodePlace> places;
    std::vector<ModuleInfo> modules; ///< A parent comes before its children.
    std::vector<CodeCost> costs;
    std::vector<GraphBreak> graphBreaks;
    SourceText source;

    bool operator==(const CodeProfile&) const = default;
};

/// Which code ran when, as a producer hands it over.
struct CodeTrack {
    struct Moment {
        Nanos time = 0;
        std::size_t place = 0; ///< It lasts until the next moment.
        bool entersModule = false;
    };

    std::vector<CodePlace> places;
    std::vector<ModuleInfo> modules;
    std::vector<Moment> moments; ///< In order.
};

} // namespace stepscope
