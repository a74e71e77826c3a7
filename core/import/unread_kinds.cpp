#include "core/import/unread_kinds.h"

#include "core/base/json_scanner.h"
#include "core/base/text.h"
#include "core/import/gpu_log.h"

#include <algorithm>
#include <array>

namespace stepscope {
namespace {

using namespace std::string_view_literals;

struct UnreadFile {
    std::string name;
    std::string_view start;
    std::string_view firstLine;

    [[nodiscard]] bool has(std::string_view magic, std::size_t at = 0) const {
        return at < start.size() && start.substr(at).starts_with(magic);
    }
    [[nodiscard]] bool isPickle() const {
        return start.size() > 2 && has("\x80") && start[1] >= 2 && start[1] <= 5;
    }
    [[nodiscard]] bool hasColumn(std::string_view column) const {
        std::string header = lowercase(firstLine);
        std::erase_if(header, [](char letter) { return letter == '"' || letter == ' '; });
        std::ranges::replace_if(
            header, [](char letter) { return letter == ';' || letter == '\t'; }, ',');
        return contains(header, ",") && contains("," + header + ",", "," + std::string(column) + ",");
    }
};

struct UnreadKind {
    bool (*matches)(const UnreadFile&);
    std::string_view what;
    std::string_view instead;
};

constexpr std::string_view recordInstead =
    "Record the script instead: stepscope record --steps 30 -- python YOUR_SCRIPT";
constexpr std::string_view logsInstead =
    "Open the run's console log, trainer_state.json or TensorBoard event file, or record the script with "
    "stepscope record.";

bool isCheckpoint(const UnreadFile& file) {
    return (file.has("PK\3\4") && contains(file.start.substr(0, 300), "data.pkl")) ||
           (file.isPickle() && file.has("\x8a\x0a\x6c\xfc\x9c", 2)) || file.has("\0\0\0\0{\""sv, 4) ||
           file.has("GGUF") || file.has("\x89HDF");
}

/// The first that matches names the file.
constexpr auto unreadKinds = std::to_array<UnreadKind>({
    {isCheckpoint, "a checkpoint or a model's weights, which hold no times", logsInstead},
    {[](auto& file) { return file.isPickle(); },
     "a Python pickle, which is never loaded, since that can run code", logsInstead},
    {[](auto& file) { return file.hasColumn("walltime") && file.hasColumn("step"); },
     "one chart, downloaded from TensorBoard", "Open the events.out.tfevents file that it came from."},
    {[](auto& file) {
         return file.hasColumn("step") && (file.hasColumn("epoch") || file.name == "metrics.csv") &&
                !containsAny(lowercase(file.firstLine), {"time", "elapsed", "util"});
     },
     "a table of metrics, such as Lightning's CSV log, which holds no times", logsInstead},
    {[](auto& file) { return file.name.ends_with(".ncu-rep"); },
     "an Nsight Compute report, which replays single kernels and holds no steps", recordInstead},
    {[](auto& file) { return file.name.ends_with(".xplane.pb"); }, "an XLA profile in its binary form",
     "Open the trace.json.gz beside it."},
    {[](auto& file) { return file.name.ends_with(".pftrace") || file.name.ends_with(".perfetto-trace"); },
     "a Perfetto trace in its binary form", "Open the JSON trace that the profiler wrote."},
    {[](auto& file) {
         return (file.has("\xfb") || file.has("{\xa9")) && contains(file.start, "<built-in method");
     },
     "a cProfile dump, which holds functions' totals and no steps", recordInstead},
    {[](auto& file) {
         return file.has("\xfd\x37zXZ") || file.has("BZh9") || file.has("\x28\xb5\x2f\xfd") ||
                file.has("7z\xbc\xaf") || file.has("Rar!\x1a") || file.has("ustar", 257);
     },
     "an archive or a compressed file other than zip and gzip", "Unpack it, and open what is inside."},
    {[](auto& file) { return file.has("\x89PNG") || file.has("\xff\xd8\xff") || file.has("%PDF-"); },
     "a picture or a PDF", "Open the log or trace that it shows."},
    {[](auto& file) { return file.has("version https://git-lfs"); },
     "a Git LFS pointer, and not the file itself", "Fetch the file with git lfs pull."},
    {[](auto& file) {
         return JsonScanner(file.start).peek() == '{' && contains(file.start, "\"model_type\"") &&
                containsAny(file.start, {"\"architectures\"", "\"transformers_version\""});
     },
     "a model's config.json, which holds no times",
     "For the speed to expect of it, use stepscope estimate --model FILE --gpu NAME."},
    {[](auto& file) {
         return JsonScanner(file.start).peek() == '{' &&
                containsAny(file.start, {"\"cell_type\"", "\"nbformat\""});
     },
     "a notebook with no training bar in its saved output. Bars that are widgets are saved as they began",
     "Paste the bar's last line into stepscope import -, or put the loop inside stepscope.record()."},
    {[](auto& file) { return contains(file.start, "Self CPU %"); },
     "the PyTorch profiler's printed table, which holds totals and no steps",
     "Save the trace with prof.export_chrome_trace(\"trace.json\"), and open that."},
    {[](auto& file) { return looksLikeGpuSnapshot(file.start); },
     "one printout of nvidia-smi, which shows a single moment",
     "Log a run with: nvidia-smi --query-gpu=timestamp,index,utilization.gpu,memory.used --format=csv -lms "
     "200"},
});

} // namespace

std::optional<std::string> unreadKindOf(const std::filesystem::path& path, std::string_view start) {
    const UnreadFile file{lowercase(path.filename().string()), start,
                          start.substr(0, start.find_first_of("\r\n"))};
    const auto* kind =
        std::ranges::find_if(unreadKinds, [&](const UnreadKind& one) { return one.matches(file); });
    if (kind == unreadKinds.end()) {
        return std::nullopt;
    }
    return "is " + std::string(kind->what) + ". " + std::string(kind->instead);
}

} // namespace stepscope
