#include "core/trace/kernel_names.h"

#include "core/base/text.h"

#include <algorithm>

namespace stepscope {
namespace {

using Category = KernelCategory;

bool digitBeside(std::string_view name, std::string_view word, bool after) {
    for (std::size_t at = name.find(word); at != std::string_view::npos; at = name.find(word, at + 1)) {
        const std::size_t neighbour = after ? at + word.size() : at - 1;
        if (neighbour < name.size() && name[neighbour] >= '0' && name[neighbour] <= '9') {
            return true;
        }
    }
    return false;
}

Category tritonCategory(std::string_view name) {
    const std::string_view kind = name.substr(std::string_view("triton_").size(), 4);
    if (kind == "poi_") {
        return Category::Elementwise;
    }
    if (kind == "red_" || kind == "per_" || kind == "spl_") {
        return contains(name, "norm") ? Category::Norm : Category::Reduction;
    }
    if (kind == "tem_") {
        if (contains(name, "attention")) {
            return Category::Attention;
        }
        return contains(name, "convol") ? Category::Conv : Category::Gemm;
    }
    return kind == "for_" ? Category::Foreach : Category::Other;
}

/// The order matters: a convolution's name can hold "gemm", and an attention kernel's "softmax".
Category kernelCategory(std::string_view name) {
    if (name.starts_with("triton_")) {
        return tritonCategory(name);
    }
    if (containsAny(name, {"nccl", "rccl"})) {
        return Category::Collective;
    }
    if (containsAny(name, {"fmha", "flash", "sdpa", "attn_fwd", "attn_bwd"})) {
        return Category::Attention;
    }
    if (contains(name, "multi_tensor_apply")) {
        return containsAny(name, {"adam", "sgd", "adagrad"}) ? Category::Optimizer : Category::Foreach;
    }
    if (containsAny(name, {"nchwto", "nhwcto", "batched_transpose"})) {
        return Category::Layout;
    }
    if (containsAny(name, {"layer_norm", "layernorm", "rms_norm", "rmsnorm", "batch_norm", "batchnorm",
                           "bn_fw", "bn_bw", "rowwisemoments", "gammabeta"})) {
        return Category::Norm;
    }
    if (containsAny(name, {"fprop", "dgrad", "wgrad", "convol", "conv2d", "winograd", "scudnn", "cask_cudnn",
                           "igemm_fwd", "igemm_bwd", "igemm_wrw", "_conv_"}) ||
        digitBeside(name, "cudnn", false)) {
        return Category::Conv;
    }
    if (containsAny(name, {"gemm", "gemv", "nvjet", "splitkreduce"}) || name.starts_with("cijk_")) {
        return Category::Gemm;
    }
    if (containsAny(name, {"reduce_kernel", "softmax", "cub::"})) {
        return Category::Reduction;
    }
    return containsAny(name, {"elementwise", "catarray", "dropout"}) ? Category::Elementwise
                                                                     : Category::Other;
}

std::string vendorCodedPrecision(std::string_view name) {
    if (contains(name, "nvjet_")) {
        if (containsAny(name, {"_qq", "_qr", "_rq"})) {
            return "fp8";
        }
        if (contains(name, "_sss")) {
            return "tf32";
        }
        return contains(name, "_hs") ? "fp16" : (contains(name, "_ts") ? "bf16" : "");
    }
    if (contains(name, "_f8")) {
        return "fp8";
    }
    if (containsAny(name, {"_bbs_", "_bss_"})) {
        return "bf16";
    }
    return containsAny(name, {"_hhs_", "_hss_"}) ? "fp16"
                                                 : (containsAny(name, {"_sb_", "_s_"}) ? "fp32" : "");
}

std::string kernelPrecision(std::string_view name, Category category) {
    if (name.starts_with("triton_")) {
        return "";
    }
    if (contains(name, "nvjet_") || name.starts_with("cijk_")) {
        return vendorCodedPrecision(name);
    }
    if (containsAny(name, {"e4m3", "e5m2", "_f8_"})) {
        return "fp8";
    }
    if (containsAny(name, {"bf16", "bfloat16"})) {
        return "bf16";
    }
    if (containsAny(name, {"tf32", "tensorop_s1688gemm"}) && !contains(name, "gemm_f16")) {
        return "tf32";
    }
    if (containsAny(name, {"f16", "fp16", "half", "h884", "h1688", "h16816", "hgemm"})) {
        // cuDNN's attention kernels say f16 for both 16-bit types.
        return category == Category::Attention && contains(name, "cudnn") ? "" : "fp16";
    }
    return containsAny(name, {"f32", "fp32", "float", "sgemm", "scudnn"}) ? "fp32" : "";
}

/// As in "tensor16x8x16", the shape of one instruction. A type such as cudnnTensor4dStruct has none.
bool namesInstructionShape(std::string_view name) {
    constexpr std::string_view word = "tensor";
    for (std::size_t at = name.find(word); at != std::string_view::npos; at = name.find(word, at + 1)) {
        const std::size_t end = name.find_first_not_of("0123456789", at + word.size());
        if (end > at + word.size() && end < name.size() && name[end] == 'x') {
            return true;
        }
    }
    return false;
}

/// Kernels that prepare or finish a product and multiply nothing, though their types name its kernel.
bool servesMatrixWork(std::string_view name) {
    const std::string function = lowercase(shortKernelName(name));
    return containsAny(function,
                       {"im2col", "col2im", "offsets", "workspace", "splitkreduce", "split_k_kernel",
                        "combine", "convert_dq", "dot_do_o", "preprocess", "postprocess", "prepare"}) ||
           contains(name, "ReduceSplitK");
}

std::optional<bool> usesTensorCores(std::string_view name, const Kernel& kernel) {
    if (!isMatrixWork(kernel.category)) {
        return std::nullopt;
    }
    if (containsAny(name, {"ffma", "simt", "sgemm", "scudnn"}) || servesMatrixWork(kernel.name)) {
        return false;
    }
    if (containsAny(name, {"tensorop", "wmma", "warpgroupsize", "nvjet", "s884", "h884", "s1688", "h1688",
                           "s16816", "h16816", "flash"}) ||
        namesInstructionShape(name) || (name.starts_with("cijk_") && digitBeside(name, "_mi", true))) {
        return true;
    }
    return std::nullopt;
}

Category operatorCategory(std::string_view name) {
    const auto isAnyOf = [&](std::initializer_list<std::string_view> names) {
        return std::ranges::find(names, name) != names.end();
    };
    if (isCommunication(name)) {
        return Category::Collective;
    }
    if (!name.starts_with("aten::") && !name.starts_with("mkldnn::")) {
        return Category::Other;
    }
    name.remove_prefix(name.find("::") + 2);
    name.remove_suffix(name.ends_with('_') ? 1 : 0);
    if (contains(name, "attention")) {
        return Category::Attention;
    }
    if (containsAny(name, {"_fused_adam", "_fused_sgd", "_fused_adagrad"})) {
        return Category::Optimizer;
    }
    if (contains(name, "_foreach_")) {
        return Category::Foreach;
    }
    if (containsAny(name, {"layer_norm", "batch_norm", "group_norm", "rms_norm"})) {
        return Category::Norm;
    }
    if (containsAny(name, {"convol", "conv1d", "conv2d", "conv3d"})) {
        return Category::Conv;
    }
    if (isAnyOf({"mm", "addmm", "bmm", "baddbmm", "matmul", "mv", "addmv", "dot", "_scaled_mm"}) ||
        name.ends_with("linear") || name.starts_with("_linear")) {
        return contains(name, "upsample") ? Category::Other : Category::Gemm;
    }
    if (containsAny(name, {"softmax", "_loss", "norm", "pool"}) ||
        isAnyOf(
            {"sum", "mean", "max", "min", "amax", "amin", "var", "std", "argmax", "all", "any", "cumsum"})) {
        return Category::Reduction;
    }
    if (isAnyOf({"copy", "_to_copy", "to", "clone", "contiguous", "cat", "stack"})) {
        return Category::Layout;
    }
    const bool elementwise =
        containsAny(name,
                    {"elu", "silu", "tanh", "sigmoid", "dropout", "bernoulli", "clamp", "fill", "sqrt"}) ||
        isAnyOf({"add", "sub", "rsub", "mul",     "div",     "pow",   "neg",  "exp",
                 "log", "abs", "lerp", "addcmul", "addcdiv", "where", "zero", "threshold_backward",
                 "eq",  "ne",  "lt",   "gt",      "isnan",   "sin",   "cos"});
    return elementwise ? Category::Elementwise : Category::Other;
}

} // namespace

bool isCommunication(std::string_view name) {
    return containsAny(name, {"c10d", "gloo:", "nccl:", "record_param_comms"});
}

Kernel classifyKernel(std::string name) {
    std::string lower = lowercase(name);
    // The library's name would pass for a matrix multiply.
    constexpr std::string_view library = "fbgemm";
    for (std::size_t at = lower.find(library); at != std::string::npos; at = lower.find(library, at)) {
        lower.erase(at, library.size());
    }
    Kernel kernel{.name = std::move(name), .category = kernelCategory(lower)};
    kernel.precision = kernelPrecision(lower, kernel.category);
    kernel.tensorCores = usesTensorCores(lower, kernel);
    return kernel;
}

Kernel classifyOperator(std::string name) {
    const Category category = operatorCategory(lowercase(name));
    return {.name = std::move(name), .category = category, .isOperator = true};
}

} // namespace stepscope
