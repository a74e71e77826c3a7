#pragma once

#include "core/report/series.h"

// Runs take Okabe and Ito's colour-blind-safe palette; phases, causes and categories take Paul Tol's.
namespace stepscope {

using Rgb = std::uint32_t;

/// On a light background, at full strength.
Rgb colourOf(const decltype(Ink::hue)& hue);

} // namespace stepscope
