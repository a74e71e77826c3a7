#pragma once

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QFrame>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QScrollArea>

#include <functional>
#include <variant>

// Small widgets in the house style. A control's name is also its accessible name, and tests find it by that.
namespace stepscope::ui {

using Handler = std::function<void()>;

/// Sets the object's name and its accessible name.
void nameWidget(QWidget* widget, const QString& name);

/// Plain text, whatever it holds. `role` is "", "muted", "warning" or "error".
QLabel* makeLabel(const QString& text = {}, const char* role = "");
QLabel* makeParagraph(const QString& text = {}, const char* role = "muted");
QLabel* makeHeading(const QString& text, int pixels = 14);
QPushButton* makeButton(const QString& text, const Handler& onClick);
QPushButton* makePrimaryButton(const QString& text, const Handler& onClick);
QCheckBox* makeSwitch(const QString& text, const Handler& onChange);
QComboBox* makeChoice(const QString& name, const QStringList& items, const Handler& onChange);
QLineEdit* makeField(const QString& name, const QString& placeholder, const Handler& onChange = {});

/// Hides the label while its text is empty.
void setTextOrHide(QLabel* label, const QString& text);
/// Replaces the items, and keeps the current one if it is still there. It emits nothing.
void setChoices(QComboBox* choice, const QStringList& items);

struct Stretch {};
using LayoutItem = std::variant<QWidget*, QLayout*, Stretch>;

QBoxLayout* rowOf(const std::vector<LayoutItem>& items, int spacing = 8);
QBoxLayout* columnOf(const std::vector<LayoutItem>& items, int spacing = 8);

/// `role` is "card", "bar", "side" or "notice".
QFrame* makeFrame(QLayout* layout, const char* role = "card", QMargins margins = {14, 10, 14, 10});
QScrollArea* makeScrolling(QLayout* layout);
/// A card with the wider margins of a form.
QFrame* makeFormCard(QLayout* layout);
/// Makes the cards, in a scrolling column, all that `page` shows.
void stackCards(QWidget* page, std::vector<LayoutItem> cards);

QIcon dotIcon(const QColor& colour);

/// Asks where to save, starting in the folder used last. `suffix` is added where the name has none.
QString askSavePath(QWidget* parent, const QString& title, const QString& suggestedName,
                    const QString& suffix);

} // namespace stepscope::ui
