#pragma once

#include "core/base/files.h"
#include "core/library/open_run.h"
#include "core/report/run_set.h"

namespace stepscope {

enum class ExportFormat { StepsCsv, KernelsCsv, Chrome, Markdown, Html };

/// With all that charts need. Throws Error.
RunSet openForReport(const Library& library, const std::vector<std::string>& references);

/// Writes one run, or for Markdown and HTML a comparison of several, to `output`; "-" is standard output.
/// Throws Error. `beforeWriting` may throw to cancel, which leaves the file as it was.
void exportRuns(
    const Library& library, const std::vector<std::string>& references, ExportFormat format,
    const std::filesystem::path& output, IfExists ifExists = IfExists::Refuse,
    const std::function<void()>& beforeWriting = [] {});

} // namespace stepscope
