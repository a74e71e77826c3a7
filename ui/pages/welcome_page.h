#pragma once

#include "ui/widgets/controls.h"

namespace stepscope::ui {

/// Shown while no run is ticked. It offers the demo, recording a script and opening a file.
QWidget* makeWelcomePage(const Handler& runDemo, const Handler& recordScript, const Handler& openFile);

/// The keys and gestures, as rich text.
QString shortcutsText();

} // namespace stepscope::ui
