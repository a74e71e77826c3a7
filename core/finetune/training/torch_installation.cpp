#include "core/finetune/training/torch_installation.h"

#include "core/base/error.h"
#include "core/finetune/aten.h"
#include "core/finetune/worker.h"

#include <ATen/Version.h>
#include <caffe2/core/common.h>
#include <torch/headeronly/version.h>

#include <dlfcn.h>

namespace stepscope::finetune {
namespace {

std::filesystem::path torchLibraryFolder() {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&at::show_config), &library);
    return std::filesystem::path(library.dli_fname).parent_path();
}

} // namespace

std::string loadedTorchVersion() {
    // at::show_config() would look for CUDA before it is loaded, and LibTorch would remember finding none.
    const auto& options = caffe2::GetBuildOptions();
    const auto version = options.find("TORCH_VERSION");
    return version == options.end() ? "unknown" : version->second;
}

void checkTorchVersion() {
    if (const std::string loaded = loadedTorchVersion(); loaded != TORCH_VERSION) {
        throw Error("The worker was built for PyTorch " TORCH_VERSION ", but " +
                    torchLibraryFolder().string() + " holds " + loaded +
                    ". Run ./run to rebuild it, and check LD_LIBRARY_PATH.");
    }
}

std::string loadCudaBackend(const CudaDriver& driver, int index) {
    if (index >= std::ssize(driver.gpus)) {
        return "the visible GPUs are numbered 0 to " + std::to_string(driver.gpus.size() - 1);
    }
    const std::filesystem::path library = torchLibraryFolder() / "libtorch_cuda.so";
    if (!std::filesystem::exists(library)) {
        return "this PyTorch was built without CUDA";
    }
    // As `import torch` does, so that NVIDIA's libraries come from the environment's wheels.
    dlopen((torchLibraryFolder() / "libtorch_global_deps.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
        return "PyTorch's CUDA library does not load (" + std::string(dlerror()) + ")";
    }
    const at::CUDAHooksInterface& cuda = at::detail::getCUDAHooks();
    if (std::string why = whyDriverIsTooOld(driver, static_cast<int>(cuda.versionCUDART())); !why.empty()) {
        return why;
    }
    return cuda.hasCUDA() ? whyGpuIsTooOld(driver.gpus[index], cuda.showConfig())
                          : "PyTorch finds no GPU, although the driver does";
}

} // namespace stepscope::finetune
