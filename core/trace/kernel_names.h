#pragma once

#include "core/run/kernel.h"

namespace stepscope {

/// Reads category, precision and tensor-core use from a GPU kernel's name. Names are heuristics.
Kernel classifyKernel(std::string name);

Kernel classifyOperator(std::string name);

/// Whether a host operator or annotation is a collective.
bool isCommunication(std::string_view name);

/// Whether a runtime call does nothing but wait for the GPU.
inline bool isSync(std::string_view call) {
    return call.find("Synchronize") != std::string_view::npos;
}

/// Whether GPU work is a copy from the host.
inline bool isUpload(std::string_view work) {
    return work.starts_with("Memcpy HtoD");
}

/// The name without return type, namespaces, template noise and arguments.
std::string shortKernelName(std::string_view name);

} // namespace stepscope
