#include "core/import/chrome_events.h"

#include "core/base/byte_stream.h"
#include "core/base/json_scanner.h"
#include "core/base/units.h"

namespace stepscope {
namespace {

void scanArguments(JsonScanner& json, ChromeEvent& event) {
    json.forEachMember([&](std::string_view key) {
        const std::string_view value = json.value();
        if (key == "correlation") {
            event.correlation = value;
        } else if (key == "device" || key == "Device Id") {
            event.device = value;
        } else if (key == "stream") {
            event.stream = value;
        } else if (key == "Input Dims" || key == "Input dims") {
            event.inputShapes = value;
        } else if (key == "Input type") {
            event.inputTypes = value;
        } else if (key == "Sequence number") {
            event.sequenceNumber = value;
        } else if (key == "name") {
            event.label = value;
        } else if (key == "hlo_category") {
            event.hloCategory = value;
        } else if (key == "Addr") {
            event.address = value;
        } else if (key == "Bytes") {
            event.bytes = value;
        } else if (key == "Device Type") {
            event.deviceType = value;
        } else if (key == "Total Allocated") {
            event.allocated = value;
        } else if (key == "Total Reserved") {
            event.reserved = value;
        }
    });
}

ChromeEvent scanEvent(JsonScanner& json) {
    ChromeEvent event;
    json.forEachMember([&](std::string_view key) {
        if (key == "args") {
            scanArguments(json, event);
            return;
        }
        const std::string_view value = json.value();
        if (key == "ph") {
            event.phase = value;
        } else if (key == "ts") {
            event.start = value;
        } else if (key == "cat") {
            event.category = value;
        } else if (key == "pid") {
            event.process = value;
        } else if (key == "tid") {
            event.thread = value;
        } else if (key == "dur") {
            event.duration = value;
        } else if (key == "name") {
            event.name = value;
        }
    });
    return event;
}

/// The unread part of a stream, of which a margin is kept in memory.
class JsonWindow {
public:
    JsonWindow(const std::filesystem::path& path, const ImportProgress& progress)
        : path_(path), stream_(path, progress) {}

    char peek() {
        while (true) {
            JsonScanner json(rest(usualMargin));
            const char next = json.peek();
            advanceTo(json.position());
            if (next != '\0' || ended_) {
                return next;
            }
        }
    }

    bool consume(char expected) {
        const bool found = peek() == expected;
        offset_ += found ? 1 : 0;
        return found;
    }

    /// Runs `scan` on the text ahead, and moves past what it read if it succeeds. A scan that runs into the
    /// end of the window gets a larger one.
    template <typename Scan>
    bool read(const Scan& scan) {
        for (std::size_t margin = usualMargin;; margin *= 4) {
            const std::string_view text = rest(margin);
            JsonScanner json(text);
            scan(json);
            const bool ranOut = json.position() == text.data() + text.size() && !ended_;
            if (!ranOut) {
                return json.failed() ? readLeniently(text.substr(0, margin), scan)
                                     : advanceTo(json.position());
            }
            if (margin >= maxJsonValueBytes) {
                failOn(path_, "holds a value longer than " + formatBytes(maxJsonValueBytes));
            }
        }
    }

    /// Moves to the next "{" that follows a "}," and so may open an event.
    bool skipToNextEvent() {
        while (peek() != '\0') {
            if (consume('}')) {
                if (consume(',') && peek() == '{') {
                    return true;
                }
            } else {
                const std::string_view text = rest(usualMargin);
                offset_ += std::min(text.find('}'), text.size());
            }
        }
        return false;
    }

    [[nodiscard]] bool endedEarly() const { return stream_.endedEarly(); }

private:
    static constexpr std::size_t usualMargin = std::size_t{64} << 10U;

    std::string_view rest(std::size_t margin) {
        if (buffer_.size() - offset_ < margin && !ended_) {
            buffer_.erase(0, offset_);
            offset_ = 0;
            while (buffer_.size() < margin && !ended_) {
                ended_ = !stream_.appendTo(buffer_);
            }
        }
        return std::string_view(buffer_).substr(offset_);
    }

    template <typename Scan>
    bool readLeniently(std::string_view text, const Scan& scan) {
        JsonScanner json(text, JsonScanner::Quotes::Lenient);
        scan(json);
        return !json.failed() && advanceTo(json.position());
    }

    bool advanceTo(const char* position) {
        offset_ = static_cast<std::size_t>(position - buffer_.data());
        return true;
    }

    std::filesystem::path path_;
    ByteStream stream_;
    std::string buffer_;
    std::size_t offset_ = 0;
    bool ended_ = false;
};

/// From just inside the opening bracket. False where the file ends before the closing one.
bool streamEvents(JsonWindow& window, const std::filesystem::path& path,
                  const std::function<void(const ChromeEvent&)>& onEvent, ChromeTraceDamage& damage) {
    constexpr int maxMalformedInARow = 10'000;
    int malformedInARow = 0;
    ChromeEvent event;
    while (!window.consume(']')) {
        if (window.consume(',')) {
            continue;
        }
        if (window.peek() == '{' && window.read([&](JsonScanner& json) { event = scanEvent(json); })) {
            malformedInARow = 0;
            onEvent(event);
            continue;
        }
        damage.malformedEvents += window.peek() != '\0' ? 1 : 0;
        if (++malformedInARow > maxMalformedInARow) {
            failOn(path,
                   "is not a trace: " + formatCount(maxMalformedInARow) + " events in a row are malformed");
        }
        if (!window.skipToNextEvent()) {
            return false;
        }
    }
    return true;
}

} // namespace

ChromeTraceDamage
streamChromeTrace(const std::filesystem::path& path, const ImportProgress& progress,
                  const std::function<void(const ChromeEvent&)>& onEvent,
                  const std::function<void(std::string_view key, std::string_view json)>& onOtherMember) {
    JsonWindow window(path, progress);
    ChromeTraceDamage damage;
    bool hasEvents = window.consume('[');
    if (hasEvents) {
        damage.cutShort = !streamEvents(window, path, onEvent, damage);
    } else if (window.consume('{')) {
        std::string key;
        std::string_view value;
        while (!damage.cutShort && !window.consume('}')) {
            window.consume(',');
            if (!window.read([&](JsonScanner& json) { key = json.key(); })) {
                damage.cutShort = !window.consume('}');
                break;
            }
            if (key == "traceEvents" && window.consume('[')) {
                hasEvents = true;
                damage.cutShort = !streamEvents(window, path, onEvent, damage);
            } else if (window.read([&](JsonScanner& json) { value = json.value(); })) {
                onOtherMember(key, value);
            } else {
                damage.cutShort = true;
            }
        }
    }
    if (!hasEvents) {
        failOn(path, damage.cutShort ? "is cut short or malformed before its list of events, traceEvents"
                                     : "is JSON, but not a trace: it has no list traceEvents");
    }
    // Only the gzip trailer's checksum can show damage that left the JSON well-formed.
    window.peek();
    damage.cutShort = damage.cutShort || window.endedEarly();
    return damage;
}

} // namespace stepscope
