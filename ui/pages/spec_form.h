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

private:
    QWidget* makeEditor(const FinetuneOption& option, const QStringList& models);

    Handler onChange_;
    std::vector<std::pair<const FinetuneOption*, QWidget*>> editors_;
};

/// Every flag: the usual ones, and the rest behind "More options".
class SpecEditor : public QWidget {
public:
    explicit SpecEditor(const Handler& onChange);

    void write(const FinetuneSpec& spec);
    /// Throws UsageError.
    [[nodiscard]] FinetuneSpec spec() const;

private:
    SpecForm* main_ = nullptr;
    SpecForm* more_ = nullptr;
    QCheckBox* showMore_ = nullptr;
};

/// A row that lines up with a SpecForm's.
QLayout* labelled(const QString& label, QWidget* field);

/// A field with a button beside it that picks a file or a folder.
QLayout* withBrowse(QWidget* editor, QLineEdit* field, const QString& title, bool folder);

} // namespace stepscope::ui
