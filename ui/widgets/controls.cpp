#include "ui/widgets/controls.h"

#include "ui/models/theme.h"

#include <QFileDialog>
#include <QPainter>
#include <QRegularExpression>
#include <QSettings>

namespace stepscope::ui {
namespace {

QBoxLayout* boxOf(QBoxLayout::Direction direction, const std::vector<LayoutItem>& items, int spacing) {
    auto* box = new QBoxLayout(direction);
    box->setContentsMargins({});
    box->setSpacing(spacing);
    for (const LayoutItem& item : items) {
        if (const auto* widget = std::get_if<QWidget*>(&item)) {
            box->addWidget(*widget);
        } else if (const auto* layout = std::get_if<QLayout*>(&item)) {
            box->addLayout(*layout);
        } else {
            box->addStretch(1);
        }
    }
    return box;
}

} // namespace

void nameWidget(QWidget* widget, const QString& name) {
    widget->setObjectName(name);
    widget->setAccessibleName(name);
}

QLabel* makeLabel(const QString& text, const char* role) {
    auto* label = new QLabel;
    label->setTextFormat(Qt::PlainText);
    label->setText(text);
    label->setProperty("role", role);
    return label;
}

QLabel* makeParagraph(const QString& text, const char* role) {
    QLabel* label = makeLabel(text, role);
    label->setWordWrap(true);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    // A long path in a message must not widen the window.
    label->setMinimumWidth(1);
    return label;
}

QLabel* makeHeading(const QString& text, int pixels) {
    QLabel* label = makeLabel(text);
    label->setFont(uiFont(pixels, true));
    return label;
}

QPushButton* makeButton(const QString& text, const Handler& onClick) {
    auto* button = new QPushButton(text);
    nameWidget(button, QString(text).remove("…"));
    button->setAutoDefault(false);
    QObject::connect(button, &QPushButton::clicked, button, onClick);
    return button;
}

QPushButton* makePrimaryButton(const QString& text, const Handler& onClick) {
    QPushButton* button = makeButton(text, onClick);
    button->setProperty("role", "primary");
    return button;
}

QCheckBox* makeSwitch(const QString& text, const Handler& onChange) {
    auto* box = new QCheckBox(text);
    nameWidget(box, text);
    QObject::connect(box, &QCheckBox::toggled, box, onChange);
    return box;
}

QComboBox* makeChoice(const QString& name, const QStringList& items, const Handler& onChange) {
    auto* choice = new QComboBox;
    nameWidget(choice, name);
    choice->setToolTip(name);
    choice->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    choice->addItems(items);
    QObject::connect(choice, &QComboBox::currentTextChanged, choice, onChange);
    return choice;
}

QLineEdit* makeField(const QString& name, const QString& placeholder, const Handler& onChange) {
    auto* field = new QLineEdit;
    nameWidget(field, name);
    field->setPlaceholderText(placeholder);
    if (onChange) {
        QObject::connect(field, &QLineEdit::textChanged, field, onChange);
    }
    return field;
}

void setTextOrHide(QLabel* label, const QString& text) {
    label->setText(text);
    label->setVisible(!text.isEmpty());
}

void setChoices(QComboBox* choice, const QStringList& items) {
    QStringList present;
    for (int index = 0; index < choice->count(); ++index) {
        present << choice->itemText(index);
    }
    if (present != items) {
        const QSignalBlocker quiet(choice);
        const QString current = choice->currentText();
        choice->clear();
        choice->addItems(items);
        choice->setCurrentText(current);
    }
}

QBoxLayout* rowOf(const std::vector<LayoutItem>& items, int spacing) {
    return boxOf(QBoxLayout::LeftToRight, items, spacing);
}

QBoxLayout* columnOf(const std::vector<LayoutItem>& items, int spacing) {
    return boxOf(QBoxLayout::TopToBottom, items, spacing);
}

QFrame* makeFrame(QLayout* layout, const char* role, QMargins margins) {
    auto* frame = new QFrame;
    frame->setProperty("role", role);
    layout->setContentsMargins(margins);
    frame->setLayout(layout);
    return frame;
}

QScrollArea* makeScrolling(QLayout* layout) {
    auto* area = new QScrollArea;
    area->setFrameShape(QFrame::NoFrame);
    area->setWidgetResizable(true);
    area->setWidget(makeFrame(layout, "", {12, 12, 12, 12}));
    return area;
}

QFrame* makeFormCard(QLayout* layout) {
    return makeFrame(layout, "card", {20, 16, 20, 16});
}

void stackCards(QWidget* page, std::vector<LayoutItem> cards) {
    cards.emplace_back(Stretch{});
    page->setLayout(columnOf({makeScrolling(columnOf(cards, 10))}));
}

QIcon dotIcon(const QColor& colour) {
    constexpr int size = 32;
    QPixmap pixmap(size, size);
    pixmap.fill(Qt::transparent);
    QPainter painter(&pixmap);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(colour);
    painter.drawEllipse(pixmap.rect().adjusted(5, 5, -5, -5));
    return pixmap;
}

QString askSavePath(QWidget* parent, const QString& title, const QString& suggestedName,
                    const QString& suffix) {
    static const QRegularExpression unsafeCharacters(R"([^\w.-]+)",
                                                     QRegularExpression::UseUnicodePropertiesOption);
    constexpr int maxNameLength = 60;
    QSettings settings;
    QFileDialog dialog(parent, title, settings.value("exportFolder", QDir::homePath()).toString(),
                       QString("%1 files (*.%2)").arg(suffix.toUpper(), suffix));
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    dialog.setDefaultSuffix(suffix);
    dialog.selectFile(QString(suggestedName).replace(unsafeCharacters, "-").left(maxNameLength) + "." +
                      suffix);
    if (dialog.exec() != QDialog::Accepted) {
        return {};
    }
    QString path = dialog.selectedFiles().front();
    settings.setValue("exportFolder", QFileInfo(path).path());
    return path;
}

} // namespace stepscope::ui
