#include "core/base/text.h"
#include "core/trace/kernel_names.h"

#include <algorithm>

namespace stepscope {
namespace {

bool isIdentifierLetter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_';
}

std::vector<std::string_view> identifiersOf(std::string_view text) {
    std::vector<std::string_view> words;
    for (const auto* start = std::ranges::find_if(text, isIdentifierLetter); start != text.end();) {
        const auto* end = std::find_if_not(start, text.end(), isIdentifierLetter);
        words.emplace_back(start, end);
        start = std::find_if(end, text.end(), isIdentifierLetter);
    }
    return words;
}

/// PyTorch runs hundreds of operations through a few generic kernels; a template argument says which.
std::string_view operationIn(std::string_view arguments) {
    const auto isWrapper = [](std::string_view word) {
        return word.starts_with("gpu_") || word.starts_with("func_wrapper") ||
               (word.ends_with("Functor") && containsAny(word, {"Unary", "Binary", "Pointwise", "Ternary"}));
    };
    std::string_view wrapper;
    for (const std::string_view word : identifiersOf(arguments)) {
        const bool names =
            containsAny(word, {"Functor", "functor", "_kernel", "Kernel", "_cuda", "Ops", "Attn"});
        if (word.starts_with("cutlass_") || (names && !isWrapper(word))) {
            return word;
        }
        wrapper = names && wrapper.empty() ? word : wrapper;
    }
    return wrapper;
}

} // namespace

std::string shortKernelName(std::string_view name) {
    const bool isFunction = name.starts_with("void ") || name.ends_with('>') ||
                            (name.ends_with(')') && !contains(name.substr(0, name.find('(') + 1), " ("));
    if (!isFunction) {
        return std::string(name);
    }
    std::string text(name);
    constexpr std::string_view anonymous = "(anonymous namespace)";
    for (std::size_t at = text.find(anonymous); at != std::string::npos; at = text.find(anonymous, at)) {
        text.erase(at, anonymous.size());
    }
    std::string_view rest = text;
    if (rest.starts_with("std::enable_if") && contains(rest, "::type ")) {
        rest.remove_prefix(rest.find("::type "));
    }
    const std::size_t headEnd = std::min(rest.find_first_of("<("), rest.size());
    const std::vector<std::string_view> head = identifiersOf(rest.substr(0, headEnd));
    if (head.empty()) {
        return std::string(name);
    }
    const std::string_view function = head.back();
    const std::string_view operation = operationIn(rest.substr(headEnd));
    if (operation.starts_with("cutlass_")) {
        return std::string(operation);
    }
    // As in gemvx::kernel, which has no other name.
    if (std::string qualified = std::string(head[head.size() > 1 ? head.size() - 2 : 0]) + "::kernel";
        function == "kernel" && contains(rest, qualified)) {
        return qualified;
    }
    const bool generic = function == "device_kernel" ||
                         containsAny(function, {"elementwise_kernel", "reduce_kernel", "multi_tensor_apply"});
    return generic && !operation.empty() ? std::string(operation) + " (" + std::string(function) + ")"
                                         : std::string(function);
}

} // namespace stepscope
