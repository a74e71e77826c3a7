#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// A run's facts and CPU samples are those of its first rank and machine. This adds what differs for other
/// ranks, as facts whose subject is the rank.
void addFactsOfRanks(Run& run, const std::vector<Journal>& journals, const std::string& firstHost);

} // namespace stepscope
