#pragma once

#include "ui/widgets/controls.h"

namespace stepscope::ui {

/// The three ways in, for when no run is ticked.
QWidget* makeWelcomePage(const Handler& runDemo, const Handler& recordScript, const Handler& openFile);

/// The keys and gestures, as rich text.
QString shortcutsText();

} // namespace stepscope::ui
