#pragma once

#include "core/journal/journal_reader.h"

namespace stepscope {

/// Makes each step of a journal with device readings end when the GPU had done its work. Steps that were
/// still queued behind the last reading are dropped.
void putStepsOnDeviceClock(Journal& journal);

} // namespace stepscope
