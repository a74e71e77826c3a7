#pragma once

#include "core/import/chrome_events.h"
#include "core/trace/trace.h"

namespace stepscope {

/// Events without a category, as JAX and XLA write them. Only the names of their process and thread say what
/// they are, and those may come last, so the events wait here.
class XlaEvents {
public:
    void addLabel(const ChromeEvent& metadata);
    void add(const ChromeEvent& event, const Interval& interval, Trace& trace);
    void moveInto(Trace& trace);

private:
    using ThreadId = std::pair<std::string, std::string>;

    std::map<std::string, std::string> processNames_;
    std::map<ThreadId, std::string> threadNames_;
    std::map<ThreadId, std::vector<Interval>> threads_;
};

} // namespace stepscope
