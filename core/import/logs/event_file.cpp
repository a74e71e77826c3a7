#include "core/base/byte_stream.h"
#include "core/import/logs/scalar_log.h"
#include "core/import/logs/wire_format.h"
#include "core/import/training_logs.h"

#include <isa-l/crc.h>

#include <algorithm>

// TensorBoard's files are records of a length, its checksum, an Event message and its checksum.
namespace stepscope {
namespace logs {
namespace {

constexpr std::size_t lengthBytes = 8, checksumBytes = 4, eventHeaderBytes = lengthBytes + checksumBytes;
constexpr std::size_t maxEventBytes = std::size_t{512} << 20U;

// The fields' numbers in event.proto, summary.proto and tensor.proto.
enum EventField { WallTime = 1, EventStep = 2, EventSummary = 5 };
enum SummaryValueField { Tag = 1, SimpleValue = 2, Tensor = 8 };
enum TensorField { DataType = 1, TensorContent = 4, FloatValue = 5, DoubleValue = 6 };

/// Whether `size` bytes are followed by their masked CRC-32C.
bool isIntact(std::string_view bytes, std::size_t size) {
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
    const std::uint32_t crc = ~crc32_iscsi(data, static_cast<int>(size), ~0U);
    return !checksumsCount ||
           ((crc >> 15U | crc << 17U) + 0xA282EAD8U) == littleEndian(bytes.substr(size, checksumBytes));
}

/// TensorFlow 2 writes a scalar as a tensor of one float or double.
std::optional<double> scalarOfTensor(std::string_view tensor) {
    std::size_t size = 0;
    std::string_view content;
    for (WireFields fields(tensor); const auto field = fields.next();) {
        if (field->number == DataType && field->integer <= 2) {
            size = field->integer * sizeof(float);
        } else if (field->number >= TensorContent && field->number <= DoubleValue) {
            content = field->bytes;
        }
    }
    return content.size() == size ? floatingPoint(content) : std::nullopt;
}

void addSummaryValue(ScalarLog& log, std::string_view message, Scalar scalar) {
    std::string_view tag;
    std::optional<double> value;
    for (WireFields fields(message); const auto field = fields.next();) {
        if (field->number == Tag) {
            tag = field->bytes;
        } else if (field->number == SimpleValue) {
            value = floatingPoint(field->bytes);
        } else if (field->number == Tensor) {
            value = scalarOfTensor(field->bytes);
        }
    }
    log.byTrainer = log.byTrainer || tag == "model_config/text_summary";
    if (value) {
        scalar.value = value;
        log.add(tag, scalar);
    }
}

void addEvent(ScalarLog& log, std::string_view event) {
    Scalar scalar;
    std::string_view summary;
    for (WireFields fields(event); const auto field = fields.next();) {
        if (field->number == WallTime) {
            scalar.time = floatingPoint(field->bytes).value_or(0);
        } else if (field->number == EventStep) {
            scalar.step = static_cast<std::int64_t>(field->integer);
        } else if (field->number == EventSummary) {
            summary = field->bytes;
        }
    }
    if (!log.opened && scalar.time > 0) {
        log.opened = scalar.time;
    }
    for (WireFields values(summary); const auto value = values.next();) {
        addSummaryValue(log, value->bytes, scalar);
    }
}

ScalarLog readEventFile(const std::filesystem::path& path) {
    ScalarLog log{.path = path};
    ByteStream stream(path);
    std::string buffer;
    while (!log.damaged && stream.appendTo(buffer)) {
        std::string_view rest = buffer;
        while (!log.damaged && rest.size() >= eventHeaderBytes) {
            const std::size_t size = littleEndian(rest.substr(0, lengthBytes));
            log.damaged = !isIntact(rest, lengthBytes) || size > maxEventBytes;
            if (log.damaged || rest.size() < eventHeaderBytes + size + checksumBytes) {
                break;
            }
            rest.remove_prefix(eventHeaderBytes);
            log.damaged = !isIntact(rest, size);
            addEvent(log, rest.substr(0, log.damaged ? 0 : size));
            rest.remove_prefix(size + checksumBytes);
        }
        buffer.erase(0, buffer.size() - rest.size());
    }
    log.damaged = log.damaged || !buffer.empty();
    return log;
}

} // namespace
} // namespace logs

bool looksLikeEventFile(std::string_view start) {
    // Other TFRecord files hold examples. An event starts with its wall time.
    return start.size() > logs::eventHeaderBytes && logs::isIntact(start, logs::lengthBytes) &&
           start[logs::eventHeaderBytes] == '\x09';
}

Capture readEventFiles(const std::vector<std::filesystem::path>& files) {
    std::vector<logs::ScalarLog> read(files.size());
    std::ranges::transform(files, read.begin(), logs::readEventFile);
    return {logs::runOfScalars(std::move(read))};
}

} // namespace stepscope
