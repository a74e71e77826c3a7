#include "ui/pages/spec_form.h"

#include "core/spec/presets.h"
#include "ui/models/command_words.h"
#include "ui/models/text.h"
#include "ui/models/theme.h"

#include <QFileDialog>
#include <QGridLayout>
#include <QMetaProperty>
#include <QSpinBox>
#include <QTimer>

namespace stepscope::ui {
namespace {

constexpr int labelWidth = 124;
constexpr const char* unsetChoice = "automatic";

QString flagLabel(const std::string& flag) {
    static const std::map<std::string, QString> special{
        {"--batch", "Batch size"},         {"--seq-len", "Sequence length"},
        {"--target-len", "Target length"}, {"--memory-limit", "Memory limit (GB)"},
        {"--grad-accum", "Accumulation"},  {"--grad-checkpointing", "Checkpointing"}};
    if (const auto found = special.find(flag); found != special.end()) {
        return found->second;
    }
    QString words = qt(flag).mid(2).replace('-', ' ');
    return words.replace(0, 1, words[0].toUpper()).replace("Lora", "LoRA");
}

QString editorText(const QWidget* editor) {
    if (const auto* box = qobject_cast<const QCheckBox*>(editor)) {
        return box->isChecked() ? "on" : "off";
    }
    // Qt marks the property that holds an editor's value as its user property.
    const QString text = editor->metaObject()->userProperty().read(editor).toString().trimmed();
    if (qobject_cast<const QComboBox*>(editor) != nullptr && text == unsetChoice) {
        return {};
    }
    return text.startsWith("~/") ? QDir::homePath() + text.mid(1) : text;
}

void setEditorText(QWidget* editor, const QString& text) {
    if (auto* box = qobject_cast<QCheckBox*>(editor)) {
        box->setChecked(text == "on" || text == "true");
    } else if (auto* number = qobject_cast<QSpinBox*>(editor)) {
        number->setValue(text.toInt());
    } else if (auto* choice = qobject_cast<QComboBox*>(editor)) {
        choice->setCurrentText(text.isEmpty() && !choice->isEditable() ? unsetChoice : text);
    } else {
        qobject_cast<QLineEdit*>(editor)->setText(text);
    }
}

} // namespace

QString describeChanges(const FinetuneSpec& before, const FinetuneSpec& after) {
    QStringList changes;
    for (const FinetuneOption& option : finetuneOptions()) {
        const auto valueIn = [&option](const FinetuneSpec& spec) {
            const std::string value = optionText(spec, option.flag);
            return value.empty() ? unsetChoice : qt(value);
        };
        if (valueIn(before) != valueIn(after)) {
            changes << flagLabel(option.flag) + ": " + valueIn(before) + " to " + valueIn(after);
        }
    }
    return changes.join("; ");
}

QLayout* labelled(const QString& label, QWidget* field) {
    QLabel* text = makeLabel(label);
    text->setFixedWidth(labelWidth);
    return rowOf({text, field}, 10);
}

QLayout* withBrowse(QWidget* editor, QLineEdit* field, const QString& title, bool folder) {
    QPushButton* browse = makeButton(folder ? "Folder…" : "File…", [field, title, folder] {
        const QString path = folder ? QFileDialog::getExistingDirectory(field, title, field->text())
                                    : QFileDialog::getOpenFileName(field, title, field->text());
        if (!path.isEmpty()) {
            field->setText(path);
        }
    });
    nameWidget(browse, title);
    QBoxLayout* row = rowOf({editor, browse}, 6);
    row->setStretch(0, 1);
    return row;
}

SpecForm::SpecForm(const QStringList& flags, const QStringList& models, Handler onChange) {
    auto* grid = new QGridLayout(this);
    grid->setContentsMargins({});
    grid->setHorizontalSpacing(10);

    for (const int column : {0, 2}) {
        grid->setColumnMinimumWidth(column, labelWidth);
        grid->setColumnStretch(column + 1, 1);
    }
    int place = 0;
    for (const QString& flag : flags) {
        const auto option = std::ranges::find(finetuneOptions(), flag.toStdString(), &FinetuneOption::flag);
        if (option == finetuneOptions().end()) {
            continue;
        }
        QWidget* editor = makeEditor(*option, models);
        editor->setObjectName(flag);
        editor->setAccessibleName(flagLabel(option->flag));
        editor->setToolTip(plainTooltip(flag + ": " + qt(option->help)));
        editor->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);

        const bool wide = flag == "--model" || flag == "--data";
        place += wide ? place % 2 : 0;
        QLabel* label = makeLabel(editor->accessibleName());
        label->setToolTip(editor->toolTip());
        fields_.push_back({&*option, label, editor});
        grid->addWidget(label, place / 2, place % 2 * 2);
        if (wide) {
            auto* field =
                flag == "--model" ? editor->findChild<QLineEdit*>() : qobject_cast<QLineEdit*>(editor);
            field->setPlaceholderText(qt(option->help));
            grid->addLayout(withBrowse(editor, field, "Choose the " + flag.mid(2), flag == "--model"),
                            place / 2, 1, 1, 3);
        } else {
            grid->addWidget(editor, place / 2, place % 2 * 2 + 1);
        }
        place += wide ? 2 : 1;
    }
    write({});
    onChange_ = std::move(onChange);
}

QWidget* SpecForm::makeEditor(const FinetuneOption& option, const QStringList& models) {
    const auto changed = [this] {
        if (onChange_) {
            onChange_();
        }
    };
    if (std::holds_alternative<bool FinetuneSpec::*>(option.member)) {
        return makeSwitch({}, changed);
    }
    if (std::holds_alternative<std::int64_t FinetuneSpec::*>(option.member) &&
        std::in_range<int>(option.maximum)) {
        auto* number = new QSpinBox;
        number->setRange(static_cast<int>(option.minimum), static_cast<int>(option.maximum));
        connect(number, &QSpinBox::valueChanged, this, changed);
        return number;
    }
    if (option.flag == "--model" || option.flag == "--device") {
        QComboBox* choice =
            makeChoice({}, option.flag == "--model" ? models : QStringList{"auto", "cpu", "cuda"}, changed);
        choice->setEditable(true);
        choice->setCompleter(nullptr);
        return choice;
    }
    if (option.choices.empty()) {
        return makeField({}, {}, changed);
    }
    const bool canBeUnset = optionText({}, option.flag).empty();
    return makeChoice({}, (canBeUnset ? QStringList{unsetChoice} : QStringList{}) + toWords(option.choices),
                      changed);
}

void SpecForm::write(const FinetuneSpec& spec) {
    for (const auto& [option, label, editor] : fields_) {
        setEditorText(editor, qt(optionText(spec, option->flag)));
    }
}

void SpecForm::readInto(FinetuneSpec& spec) const {
    for (const auto& [option, label, editor] : fields_) {
        setOption(spec, option->flag, editorText(editor).toStdString());
    }
}

QWidgetList SpecForm::markChanges(const std::optional<FinetuneSpec>& before) {
    QWidgetList changed;
    for (const auto& [option, label, editor] : fields_) {
        const bool differs = before && editorText(editor) != qt(optionText(*before, option->flag));
        label->setFont(uiFont(13, differs));
        label->setText(flagLabel(option->flag) + (differs ? " ●" : ""));
        if (differs) {
            changed << editor;
        }
    }
    return changed;
}

SpecEditor::SpecEditor(const Handler& onChange, QWidget* extra) {
    const QStringList mainFlags{"--model", "--data",      "--batch",  "--seq-len",
                                "--steps", "--precision", "--device", "--padding"};
    QStringList otherFlags;
    for (const FinetuneOption& option : finetuneOptions()) {
        if (!mainFlags.contains(qt(option.flag))) {
            otherFlags << qt(option.flag);
        }
    }
    main_ = new SpecForm(mainFlags, toWords(trainablePresetNames()) << "distilbert/distilbert-base-uncased",
                         onChange);
    more_ = new SpecForm(otherFlags, {}, onChange);
    moreArea_ = makeScrolling(columnOf({more_}));
    moreArea_->widget()->layout()->setContentsMargins(0, 0, 4, 0);
    moreArea_->setFixedHeight(190);
    showMore_ = makeSwitch("More options", [this] { moreArea_->setVisible(showMore_->isChecked()); });
    QBoxLayout* column = columnOf({main_, showMore_, moreArea_});
    if (extra != nullptr) {
        column->insertWidget(1, extra);
    }
    setLayout(column);
    moreArea_->hide();
}

void SpecEditor::write(const FinetuneSpec& spec) {
    main_->write(spec);
    more_->write(spec);
    FinetuneSpec plain;
    main_->readInto(plain);
    // Show the extra options if any of them is set, so that none takes effect unnoticed.
    showMore_->setChecked(showMore_->isChecked() || plain != spec);
}

void SpecEditor::markChanges(const std::optional<FinetuneSpec>& before) {
    main_->markChanges(before);
    if (const QWidgetList changed = more_->markChanges(before); !changed.isEmpty()) {
        showMore_->setChecked(true);
        // The area has no size until its layout has run.
        QTimer::singleShot(0, this,
                           [this, field = changed.front()] { moreArea_->ensureWidgetVisible(field); });
    }
}

FinetuneSpec SpecEditor::spec() const {
    FinetuneSpec result;
    main_->readInto(result);
    more_->readInto(result);
    return result;
}

} // namespace stepscope::ui
