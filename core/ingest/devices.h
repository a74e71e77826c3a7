#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// Lists each device once, though samplers and training processes both report it, and adds the samples. CPU
/// samples are those of the first rank's machine.
void addDevicesAndSamples(Run& run, const std::vector<Journal>& journals, const std::string& firstHost);

} // namespace stepscope
