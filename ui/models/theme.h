#pragma once

#include "core/report/series.h"

#include <QColor>
#include <QFont>

namespace stepscope::ui {

struct Theme {
    static constexpr int runColours = 8;

    bool dark = false;
    QColor window;
    QColor surface;
    QColor border;
    QColor grid;
    QColor text;
    QColor muted;
    QColor accent;
    QColor good;
    QColor bad;

    static const Theme& light();
    static const Theme& night();
    /// The window's. Reports always use light().
    static const Theme& current();

    [[nodiscard]] QColor run(int slot) const;
    [[nodiscard]] QColor of(Phase phase) const;
    [[nodiscard]] QColor of(IdleCause cause) const;
    [[nodiscard]] QColor of(KernelCategory category) const;
    [[nodiscard]] QColor of(Severity severity) const;
    [[nodiscard]] QColor of(const Ink& ink) const;
    /// An opaque blend into the surface, which draws faster than transparency and prints alike everywhere.
    [[nodiscard]] QColor tint(const QColor& colour, double strength) const;
};

enum class ThemeChoice { System, Light, Dark };

/// Sets the application's style, palette and font.
void applyPalette(ThemeChoice choice);
/// Applies the rest of the current theme. Build the window first: once a style sheet is set, Qt restyles a
/// widget each time it gets a new parent, which is slow.
void applyStyleSheet();

QFont uiFont(int pixels, bool bold = false);

} // namespace stepscope::ui
