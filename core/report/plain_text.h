#pragma once

#include "core/report/document.h"

namespace stepscope {

/// For a terminal.
std::string plainText(const Document& document);

} // namespace stepscope
