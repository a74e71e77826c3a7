#include "core/base/byte_stream.h"
#include "core/base/json_scanner.h"
#include "core/import/logs/scalar_log.h"
#include "core/import/logs/wire_format.h"
#include "core/import/training_logs.h"

#include <isa-l/crc.h>

#include <algorithm>

// A .wandb file is a LevelDB log of Record messages: blocks of chunks, each with a checksum, length and type.
namespace stepscope {
namespace logs {
namespace {

constexpr std::string_view wandbMagic = ":W&B\xE1\xBE";
constexpr std::size_t blockBytes = 32'768, chunkHeaderBytes = 7, maxRecordBytes = std::size_t{64} << 20U;

enum ChunkType { Whole = 1, First = 2, Middle = 3, Last = 4 };
// The fields' numbers in wandb_internal.proto.
constexpr std::uint64_t historyField = 2, itemField = 1;
enum ItemField { Key = 1, NestedKey = 2, Integer = 5, Number = 6, ValueJson = 16 };

using HistoryRow = std::map<std::string, double, std::less<>>;

void addItem(HistoryRow& row, std::string_view item) {
    std::string key;
    std::optional<double> value;
    for (WireFields fields(item); const auto field = fields.next();) {
        switch (field->number) {
        case Key:
        case NestedKey: key.append(key.empty() ? "" : ".").append(field->bytes); break;
        case Integer: value = static_cast<double>(field->signedInteger()); break;
        case Number: value = floatingPoint(field->bytes); break;
        case ValueJson: value = parseNumber(field->bytes); break;
        default: break;
        }
    }
    if (value) {
        row[key] = *value;
    }
}

class WandbReader {
public:
    explicit WandbReader(const std::filesystem::path& path) : counted_{.path = path}, own_{.path = path} {}

    /// False for a damaged one.
    bool addBlock(std::string_view block) {
        while (block.size() >= chunkHeaderBytes) {
            const std::size_t size = littleEndian(block.substr(4, 2));
            const std::string_view typeAndData = block.substr(6, 1 + size);
            const char type = typeAndData.front();
            if (type == 0 && size == 0) {
                return true; // Padding.
            }
            const auto* checked = reinterpret_cast<const unsigned char*>(typeAndData.data());
            if (typeAndData.size() <= size || record_.size() > maxRecordBytes ||
                (checksumsCount &&
                 crc32_gzip_refl(0, checked, typeAndData.size()) != littleEndian(block.substr(0, 4)))) {
                return false;
            }
            record_.resize(type == Whole || type == First ? 0 : record_.size());
            record_ += typeAndData.substr(1);
            if (type == Whole || type == Last) {
                addRecord();
                record_.clear();
            }
            block.remove_prefix(chunkHeaderBytes + size);
        }
        return true;
    }

    /// W&B's own _step counts calls of log(), unless the script sets it, which shows in its gaps.
    ScalarLog finish(bool damaged) {
        if (counted_.scalars.empty() && !ownStepSkips_ && !own_.scalars.empty()) {
            failOn(own_.path, "is a W&B run whose history has no global_step, and counts only calls of "
                              "wandb.log, which need not be steps. Open files/output.log beside it, if the "
                              "script drew a progress bar.");
        }
        ScalarLog log = std::move(counted_.scalars.empty() ? own_ : counted_);
        log.damaged = damaged;
        log.opened = opened_;
        return log;
    }

private:
    void addRecord() {
        HistoryRow row;
        for (WireFields record(record_); const auto field = record.next();) {
            for (WireFields items(field->number == historyField ? field->bytes : "");
                 const auto item = items.next();) {
                addItem(row, item->number == itemField ? item->bytes : "");
            }
        }
        const auto valueOf = [&](std::initializer_list<std::string_view> keys) -> std::optional<double> {
            const auto* key =
                std::ranges::find_if(keys, [&](std::string_view one) { return row.contains(one); });
            return key != keys.end() ? std::optional(row.find(*key)->second) : std::nullopt;
        };
        const auto time = valueOf({"_timestamp"});
        const auto counted = valueOf({"train/global_step", "trainer/global_step", "global_step", "train/step",
                                      "train_step", "step", "iteration", "iter"});
        const auto step = counted ? counted : valueOf({"_step"});
        if (!time || !(step >= 0 && step < 1e14)) {
            return;
        }
        if (const auto runtime = valueOf({"_runtime"}); !opened_ && runtime >= 0 && runtime < time) {
            opened_ = *time - *runtime;
        }
        if (!counted) {
            ownStepSkips_ = ownStepSkips_ || (ownStep_ && *step > *ownStep_ + 1);
            ownStep_ = step;
        }
        for (const auto& [key, value] : row) {
            if (!key.starts_with('_')) {
                (counted ? counted_ : own_).add(key, {static_cast<std::int64_t>(*step), *time, value});
            }
        }
    }

    ScalarLog counted_; ///< The rows that name their step.
    ScalarLog own_;
    std::string record_;
    std::optional<double> opened_;
    std::optional<double> ownStep_;
    bool ownStepSkips_ = false;
};

ScalarLog readWandbFile(const std::filesystem::path& path) {
    WandbReader reader(path);
    ByteStream stream(path);
    std::string buffer;
    std::size_t header = chunkHeaderBytes;
    for (bool more = true; more;) {
        more = stream.appendTo(buffer);
        std::string_view rest = buffer;
        while (rest.size() >= (more ? blockBytes : header + 1)) {
            const std::string_view block = rest.substr(0, blockBytes);
            if (!reader.addBlock(block.substr(header))) {
                return reader.finish(true);
            }
            header = 0;
            rest.remove_prefix(block.size());
        }
        buffer.erase(0, buffer.size() - rest.size());
    }
    return reader.finish(false);
}

} // namespace
} // namespace logs

bool looksLikeWandbFile(std::string_view start) {
    return start.starts_with(logs::wandbMagic);
}

Capture readWandbFiles(const std::vector<std::filesystem::path>& files) {
    std::vector<logs::ScalarLog> read(files.size());
    std::ranges::transform(files, read.begin(), logs::readWandbFile);
    return {logs::runOfScalars(std::move(read))};
}

} // namespace stepscope
