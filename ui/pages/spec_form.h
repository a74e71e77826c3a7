#pragma once

#include "core/spec/finetune_spec.h"
#include "ui/widgets/controls.h"

namespace stepscope::ui {

/// A field for each of some of `stepscope finetune`'s flags. Each field is named after its flag.
class SpecForm : public QWidget {
public:
    /// Flags that the command does not have are skipped. `models` are offered for --model.
    SpecForm(const QStringList& flags, const QStringList& models, Handler onChange);

    void write(const FinetuneSpec& spec);
    /// Sets the members that this form has fields for. Throws UsageError.
    void readInto(FinetuneSpec& spec) const;
    /// Marks the fields that differ from `before`, or none without it. Returns those fields.
    QWidgetList markChanges(const std::optional<FinetuneSpec>& before);

private:
    struct Field {
        const FinetuneOption* option;
        QLabel* label;
        QWidget* editor;
    };

    QWidget* makeEditor(const FinetuneOption& option, const QStringList& models);

    Handler onChange_;
    std::vector<Field> fields_;
};

/// Every flag: the usual ones, and the rest behind "More options".
class SpecEditor : public QWidget {
public:
    /// `extra` goes under the usual ones.
    explicit SpecEditor(const Handler& onChange, QWidget* extra = nullptr);

    void write(const FinetuneSpec& spec);
    /// Throws UsageError.
    [[nodiscard]] FinetuneSpec spec() const;
    /// Marks the fields that differ from `before`, and brings them into view.
    void markChanges(const std::optional<FinetuneSpec>& before);

private:
    SpecForm* main_ = nullptr;
    SpecForm* more_ = nullptr;
    QScrollArea* moreArea_ = nullptr;
    QCheckBox* showMore_ = nullptr;
};

/// "Checkpointing: on to off".
QString describeChanges(const FinetuneSpec& before, const FinetuneSpec& after);

/// A row that lines up with a SpecForm's.
QLayout* labelled(const QString& label, QWidget* field);

/// A field with a button beside it that picks a file or a folder.
QLayout* withBrowse(QWidget* editor, QLineEdit* field, const QString& title, bool folder);

} // namespace stepscope::ui
