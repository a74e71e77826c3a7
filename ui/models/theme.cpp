#include "ui/models/theme.h"

#include "core/report/palette.h"

#include <QApplication>
#include <QPalette>
#include <QStyle>
#include <QToolTip>

namespace stepscope::ui {
namespace {

bool darkThemeInUse = false;

/// On a dark background the darkest hues are lightened, and grey is dimmed.
QColor hueIn(const Theme& theme, Rgb hue) {
    const QColor colour(hue);
    if (!theme.dark) {
        return colour;
    }
    if (hue == colourOf(Phase::Other)) {
        return colour.darker(160);
    }
    return qGray(hue) < 100 ? Theme::light().tint(colour, 0.75) : colour;
}

QPalette paletteOf(const Theme& theme) {
    QPalette palette(theme.surface, theme.window);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText,
                            QPalette::HighlightedText}) {
        palette.setColor(role, theme.text);
        palette.setColor(QPalette::Disabled, role, theme.tint(theme.muted, 0.65));
    }
    palette.setColor(QPalette::Base, theme.surface);
    palette.setColor(QPalette::AlternateBase, theme.tint(theme.muted, 0.05));
    palette.setColor(QPalette::ToolTipBase, theme.surface);
    palette.setColor(QPalette::PlaceholderText, theme.muted);
    palette.setColor(QPalette::Highlight, theme.tint(theme.accent, 0.25));
    palette.setColor(QPalette::Link, theme.accent);
    return palette;
}

constexpr const char* styleTemplate = R"(
QFrame[role="card"] { background: @surface; border: 1px solid @border; border-radius: 8px; }
QFrame[role="bar"] { background: @surface; border: 0; border-bottom: 1px solid @border; }
QFrame[role="side"], QMenuBar { background: @surface; }
QFrame[role="notice"] { background: @wash; border: 0; }
QLabel[role="muted"] { color: @muted; }
QLabel[role="warning"] { color: @warning; }
QLabel[role="error"] { color: @bad; }
QTextBrowser { background: transparent; border: 0; }
QListView#library { border: 0; outline: 0; }
QSplitter::handle { background: @border; }
QPushButton { background: @surface; border: 1px solid @border; border-radius: 6px; padding: 5px 12px; outline: 0; }
QPushButton:hover, QPushButton:checked { background: @wash; }
QPushButton:focus { border-color: @accent; }
QPushButton[role="primary"]:enabled { background: @accent; border-color: @accent; color: @surface; }
QPushButton[role="primary"]:focus, QPushButton[role="primary"]:hover { border-color: @text; }
QLineEdit, QComboBox, QSpinBox { background: @surface; border: 1px solid @border; border-radius: 5px; padding: 4px 6px; }
QLineEdit:focus, QComboBox:focus, QSpinBox:focus { border-color: @accent; }
QAbstractSpinBox QLineEdit, QComboBox QLineEdit { border: 0; padding: 0; }
QComboBox { combobox-popup: 0; }
QComboBox QAbstractItemView { background: @surface; selection-background-color: @wash; selection-color: @text; }
QComboBox::drop-down, QSpinBox::up-button, QSpinBox::down-button { border: 0; width: 20px; }
QComboBox::down-arrow, QSpinBox::down-arrow { image: url(:/icons/down.svg); width: 12px; height: 12px; }
QSpinBox::up-arrow { image: url(:/icons/up.svg); width: 12px; height: 12px; }
QCheckBox { border: 1px solid transparent; border-radius: 5px; padding: 3px; outline: 0; }
QCheckBox:focus { border-color: @accent; background: @wash; }
QCheckBox::indicator { width: 13px; height: 13px; background: @surface; border: 1px solid @muted; border-radius: 3px; }
QCheckBox::indicator:checked { background: #0b6bb3; border-color: #0b6bb3; image: url(:/icons/tick.svg); }
QTabBar::tab { color: @muted; padding: 11px 12px; border: 0; border-bottom: 2px solid transparent; }
QTabBar::tab:hover { color: @text; }
QTabBar::tab:selected { color: @text; border-bottom-color: @accent; }
QTableView, QTreeView, QPlainTextEdit { border: 1px solid @border; }
QTreeView::item { padding: 3px 6px; }
QHeaderView { background: @surface; }
QHeaderView::section { background: @surface; color: @muted; border: 0; border-bottom: 1px solid @border; padding: 5px 6px; }
QProgressBar { background: @grid; border: 0; border-radius: 3px; max-height: 6px; }
QProgressBar::chunk { background: @accent; border-radius: 3px; }
QScrollBar { background: transparent; }
QScrollBar:vertical { width: 12px; }
QScrollBar:horizontal { height: 12px; }
QScrollBar::handle { background: @handle; border-radius: 3px; margin: 3px; min-width: 24px; min-height: 24px; }
QScrollBar::handle:vertical { min-width: 0; }
QScrollBar::handle:horizontal { min-height: 0; }
QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
QScrollBar::add-page, QScrollBar::sub-page { background: transparent; }
QToolTip { background: @surface; color: @text; border: 1px solid @handle; padding: 4px; }
)";

QString styleSheetOf(const Theme& theme) {
    QString sheet = styleTemplate;
    for (const auto& [name, colour] : {std::pair{"@surface", theme.surface},
                                       {"@border", theme.border},
                                       {"@grid", theme.grid},
                                       {"@text", theme.text},
                                       {"@muted", theme.muted},
                                       {"@accent", theme.accent},
                                       {"@bad", theme.bad},
                                       {"@warning", theme.of(Severity::Warning)},
                                       {"@handle", theme.tint(theme.muted, 0.5)},
                                       {"@wash", theme.tint(theme.accent, 0.12)}}) {
        sheet.replace(name, colour.name());
    }
    return sheet;
}

} // namespace

const Theme& Theme::light() {
    static const Theme theme{false,
                             0xf3f5f7,
                             0xffffff,
                             0xd8dde3,
                             0xe9ecf0,
                             0x1b2129,
                             colourOf(Tone::Muted),
                             colourOf(Tone::Accent),
                             colourOf(Tone::Good),
                             colourOf(Tone::Bad)};
    return theme;
}

const Theme& Theme::night() {
    static const Theme theme{true,     0x14171c, 0x1d2128, 0x363c47, 0x2b303a,
                             0xe6e9ee, 0x9ba5b3, 0x62b2f0, 0x4fd1ad, 0xff9a66};
    return theme;
}

const Theme& Theme::current() {
    return darkThemeInUse ? night() : light();
}

QColor Theme::run(int slot) const {
    static constexpr std::array<QRgb, runColours> onDark{0x3d96d6, 0xe69f00, 0x1fb98c, 0xd98cb6,
                                                         0x9bd7fa, 0xf0752a, 0xf0e442, 0xc4c9d1};
    return dark ? onDark[static_cast<std::size_t>(slot % runColours)] : colourOf(slot);
}

QColor Theme::of(Phase phase) const {
    return hueIn(*this, colourOf(phase));
}

QColor Theme::of(IdleCause cause) const {
    return hueIn(*this, colourOf(cause));
}

QColor Theme::of(KernelCategory category) const {
    return hueIn(*this, colourOf(category));
}

QColor Theme::of(Severity severity) const {
    switch (severity) {
    case Severity::Critical: return bad;
    case Severity::Warning: return dark ? 0xf0c050 : 0x8a5c00;
    case Severity::Hint: break;
    }
    return muted;
}

QColor Theme::of(const Ink& ink) const {
    const auto resolve = [this]<typename Meaning>(Meaning hue) {
        if constexpr (std::is_same_v<Meaning, int>) {
            return run(hue);
        } else if constexpr (std::is_same_v<Meaning, Tone>) {
            return std::array{accent, muted, good, bad}[static_cast<std::size_t>(hue)];
        } else {
            return of(hue);
        }
    };
    return tint(std::visit(resolve, ink.hue), ink.strength);
}

QColor Theme::tint(const QColor& colour, double strength) const {
    const auto mix = [strength](int from, int to) { return qRound(from + (to - from) * strength); };
    return {mix(surface.red(), colour.red()), mix(surface.green(), colour.green()),
            mix(surface.blue(), colour.blue())};
}

void applyPalette(ThemeChoice choice) {
    // Read before our own palette replaces the desktop's.
    static const bool desktopIsDark = QApplication::palette().window().color().lightness() < 128;
    [[maybe_unused]] static const QStyle* const style = QApplication::setStyle("Fusion");
    darkThemeInUse = choice == ThemeChoice::Dark || (choice == ThemeChoice::System && desktopIsDark);
    QApplication::setFont(uiFont(13));
    QApplication::setPalette(paletteOf(Theme::current()));
    QToolTip::setPalette(QApplication::palette());
}

void applyStyleSheet() {
    const bool isFirst = qApp->styleSheet().isEmpty();
    qApp->setStyleSheet(styleSheetOf(Theme::current()));
    if (isFirst) {
        // The first style sheet gives every widget the desktop's font, and styled widgets ignore later
        // changes to the application's font, so each one is reset.
        QApplication::setFont(uiFont(13));
        for (QWidget* widget : QApplication::allWidgets()) {
            if (!widget->testAttribute(Qt::WA_SetFont)) {
                widget->setFont({});
            }
        }
    }
}

QFont uiFont(int pixels, bool bold) {
    QFont font(QStringList{"Inter", "Noto Sans", "DejaVu Sans"});
    font.setPixelSize(pixels);
    font.setWeight(bold ? QFont::DemiBold : QFont::Normal);
    font.setHintingPreference(QFont::PreferNoHinting);
    // Inter's contextual glyphs have no characters of their own, so they would not copy out of a PDF.
    font.setStyleStrategy(QFont::PreferNoShaping);
    return font;
}

} // namespace stepscope::ui
