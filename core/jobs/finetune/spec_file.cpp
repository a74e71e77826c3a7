#include "core/jobs/finetune/spec_file.h"

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/json_string.h"
#include "core/base/small_json.h"
#include "core/jobs/finetune_job.h"
#include "core/spec/presets.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace stepscope {
namespace {

std::string optionValueText(const SmallJson& value) {
    switch (value.kind) {
    case SmallJson::Kind::Text: return value.text;
    case SmallJson::Kind::Boolean: return value.number != 0 ? "true" : "false";
    case SmallJson::Kind::Number: return fmt::format("{}", value.number);
    default: throw UsageError(value.key + " must be a text, a number, true or false.");
    }
}

} // namespace

std::string specToText(const FinetuneSpec& spec) {
    std::string members;
    for (const FinetuneOption& option : finetuneOptions()) {
        std::string value = optionText(spec, option.flag);
        if (std::holds_alternative<std::string FinetuneSpec::*>(option.member)) {
            value = jsonString(value);
        } else if (std::holds_alternative<bool FinetuneSpec::*>(option.member)) {
            value = value == "on" ? "true" : "false";
        }
        members += fmt::format("{}\n  \"{}\": {}", members.empty() ? "" : ",", option.flag.substr(2), value);
    }
    return "{" + members + "\n}\n";
}

FinetuneSpec specFromText(std::string_view text, const std::string& source) {
    const SmallJson root = SmallJson::parse(text, source);
    if (root.kind != SmallJson::Kind::Object) {
        throw Error(source +
                    R"(: a specification is a JSON object, such as {"model": "bert", "batch": 16}.)");
    }
    FinetuneSpec spec;
    std::set<std::string> seen;
    try {
        for (const SmallJson& member : root.items) {
            std::string flag = member.key.starts_with("--") ? member.key : "--" + member.key;
            std::ranges::replace(flag, '_', '-');
            if (!seen.insert(flag).second) {
                throw UsageError(member.key + " is given twice.");
            }
            setOption(spec, flag, optionValueText(member));
        }
    } catch (const UsageError& error) {
        throw UsageError(source + ": " + error.what());
    }
    return spec;
}

void saveSpec(const FinetuneSpec& spec, const std::filesystem::path& path, IfExists ifExists) {
    const std::string text = specToText(withAbsolutePaths(spec));
    if (!isTaken(path) || readFileStart(path, text.size() + 1) != text) {
        writeWholeFile(path, text, ifExists);
    }
}

FinetuneSpec loadSpec(const std::filesystem::path& path) {
    FinetuneSpec spec = specFromText(readSmallFile(path), path);
    std::error_code ignored;
    for (std::string* input : {&spec.model, &spec.data}) {
        if (!input->empty() && !presetConfig(*input) &&
            std::filesystem::exists(path.parent_path() / *input, ignored)) {
            *input = path.parent_path() / *input;
        }
    }
    return spec;
}

} // namespace stepscope
