#include "core/report/csv.h"

#include <fmt/format.h>

#include <ostream>

namespace stepscope {
namespace {

std::string csvText(std::string_view text) {
    std::string cell = inertCell(text);
    if (cell.find_first_of(",;\"\r\n") == std::string::npos) {
        return cell;
    }
    std::string inQuotes = "\"";
    for (const char character : cell) {
        inQuotes.append(character == '"' ? 2 : 1, character);
    }
    return inQuotes + '"';
}

template <typename Number>
std::string csvNumber(const std::optional<Number>& value) {
    return value ? fmt::format("{}", *value) : "";
}

std::string csvPhases(const std::optional<PhaseTimes>& times) {
    std::string cells;
    for (const Phase phase : allOf<Phase>()) {
        cells += times ? fmt::format(",{}", toSeconds((*times)[phase])) : ",";
    }
    return cells;
}

} // namespace

std::string inertCell(std::string_view text) {
    const bool formula = text.find_first_of("=+-@\t\r") == 0;
    return (formula ? "'" : "") + std::string(text);
}

void writeStepsCsv(const Run& run, std::ostream& out) {
    out << "rank,step,role,start_s,duration_s";
    for (const std::string_view prefix : {"", "device_"}) {
        for (const Phase phase : allOf<Phase>()) {
            out << ',' << prefix << keyOf(phase) << "_s";
        }
    }
    out << ",gpu_busy_s,samples,tokens,padded_tokens,memory_bytes,loss,shape";
    for (const Phase phase : allOf<Phase>()) {
        out << ",exposed_" << keyOf(phase) << "_s";
    }
    out << '\n';
    for (const Step& step : run.steps) {
        const auto busy = step.gpu ? std::optional(toSeconds(step.gpu->busy)) : std::nullopt;
        out << fmt::format("{},{},{},{},{}{}{},{},{},{},{},{},{},{}{}\n", step.rank, step.index,
                           keyOf(step.role), toSeconds(step.start), toSeconds(step.duration),
                           csvPhases(step.host), csvPhases(step.device), csvNumber(busy),
                           csvNumber(step.samples), csvNumber(step.tokens), csvNumber(step.paddedTokens),
                           csvNumber(step.memoryBytes), csvNumber(step.loss), csvText(step.shape),
                           csvPhases(step.exposed()));
    }
}

void writeKernelsCsv(const Summary& summary, std::ostream& out) {
    out << "name,short_name,category,precision,tensor_cores,count,time_s,calls_per_step,time_per_step_s\n";
    for (const KernelRow& row : summary.kernels) {
        const bool byStep = summary.capturedSteps > 0;
        out << fmt::format("{},{},{},{},{},{},{},{},{}\n", csvText(row.kernel.name), csvText(row.shortName),
                           keyOf(row.kernel.category), csvText(row.kernel.precision),
                           csvNumber(row.kernel.tensorCores), row.count, row.time,
                           csvNumber(byStep ? std::optional(row.callsPerStep) : std::nullopt),
                           csvNumber(byStep ? std::optional(row.timePerStep) : std::nullopt));
    }
}

} // namespace stepscope
