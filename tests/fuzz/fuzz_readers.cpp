// One program for every reader. $STEPSCOPE_FUZZ_READER picks one for libFuzzer. Built without libFuzzer, it
// replays the files in tests/fuzz/corpus/READER/.
#include "core/analysis/comparison.h"
#include "core/analysis/utilisation.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/library/import.h"
#include "core/spec/tensor_file.h"
#include "core/store/codec.h"
#include "core/store/run_file.h"

#include <zstd.h>

#include <cstdio>
#include <fstream>

namespace {

using namespace stepscope;

#ifdef STEPSCOPE_LIBFUZZER
constexpr bool fuzzing = true;
#else
constexpr bool fuzzing = false;
#endif

const std::filesystem::path& scratchFolder() {
    static const TemporaryFolder folder;
    return folder.path();
}

std::filesystem::path asFile(std::string_view bytes) {
    std::filesystem::path path = scratchFolder() / "input";
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
}

void require(bool holds, const char* broken) {
    if (!holds) {
        std::fprintf(stderr, "%s\n", broken);
        std::abort();
    }
}

/// Whatever imports must also save, open again and be analysed.
void fuzzImport(std::string_view bytes) {
    Capture capture;
    try {
        capture = importPath(asFile(bytes));
    } catch (const Error&) {
        return;
    }
    // Saving costs far more than all the rest, so the fuzzer does it for a share of its inputs.
    if (!fuzzing || std::hash<std::string_view>()(bytes) % 16 == 0) {
        const std::filesystem::path saved = scratchFolder() / "saved";
        writeRunFile(saved, capture, IfExists::Replace);
        require(readRun(saved).steps == capture.run.steps, "The steps changed in the run file.");
        require(readTimeline(saved).tracks == capture.timeline.tracks,
                "The intervals changed in the run file.");
    }
    const Analysis analysis = analyse(std::move(capture.run));
    utilisationViews(analysis.run);
    require(compare(analysis, analysis).verdict == Verdict::NoClearDifference, "A run differs from itself.");
}

/// Compressed here, since a fuzzer would never get past zstd's checksum.
void fuzzBlocks(std::string_view bytes) {
    std::string blob(ZSTD_compressBound(bytes.size()), '\0');
    blob.resize(ZSTD_compress(blob.data(), blob.size(), bytes.data(), bytes.size(), 1));
    if (const auto intervals = decodeIntervals(blob)) {
        require(decodeIntervals(encodeIntervals(*intervals)) == intervals, "A block changed in coding.");
    }
    decodeNames(blob);
    decodeIntervals(bytes);
}

void fuzzSafetensors(std::string_view bytes) {
    try {
        const TensorFile file(asFile(bytes));
        for (const auto& [name, tensor] : file.tensors()) {
            require(tensor.bytes >= 0 && tensor.bytes <= std::ssize(bytes),
                    "A tensor is larger than its file.");
            std::string data(static_cast<std::size_t>(tensor.bytes), '\0');
            file.read(tensor, data.data());
        }
    } catch (const Error&) {
        return;
    }
}

void fuzzReader(std::string_view reader, std::string_view bytes) {
    if (reader == "blocks") {
        fuzzBlocks(bytes);
    } else if (reader == "safetensors") {
        fuzzSafetensors(bytes);
    } else {
        fuzzImport(bytes);
    }
}

} // namespace

#ifdef STEPSCOPE_LIBFUZZER
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    static const char* const reader = std::getenv("STEPSCOPE_FUZZ_READER");
    fuzzReader(reader != nullptr ? reader : "", {data, size});
    return 0;
}
#else
int main(int count, char** arguments) try {
    const std::vector<std::filesystem::path> files =
        count == 2 ? filesIn(arguments[1], 1) : std::vector<std::filesystem::path>();
    for (const std::filesystem::path& file : files) {
        std::puts(file.c_str());
        fuzzReader(file.parent_path().filename().string(), readFileStart(file, std::size_t{1} << 20U));
    }
    return files.empty() ? 1 : 0;
} catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}
#endif
