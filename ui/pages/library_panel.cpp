#include "ui/pages/library_panel.h"

#include "ui/models/theme.h"

#include <QDialog>
#include <QFileDialog>
#include <QFormLayout>
#include <QMouseEvent>
#include <QPainter>
#include <QPlainTextEdit>
#include <QSettings>
#include <QStyledItemDelegate>

namespace stepscope::ui {
namespace {

/// A tick box in the run's colour, its name, and a line of detail.
class RunDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& /*option*/,
                                 const QModelIndex& /*index*/) const override {
        return {1, 48};
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override {
        const Theme& theme = Theme::current();
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        if (option.state.testFlag(QStyle::State_Selected)) {
            painter->fillRect(option.rect, theme.tint(theme.accent, 0.12));
        }
        paintTick(*painter, QRectF(option.rect.left() + 12.5, option.rect.top() + 8.5, 15, 15), index);
        QRect line = option.rect.adjusted(textLeft, 6, -10, -22);
        const auto write = [&](QRect area, const QString& text, const QFont& font, const QColor& colour,
                               Qt::Alignment side) {
            painter->setFont(font);
            painter->setPen(colour);
            QRect used;
            const auto cut = font.bold() ? Qt::ElideMiddle : Qt::ElideRight;
            painter->drawText(area, (side | Qt::AlignVCenter).toInt() | Qt::TextSingleLine,
                              painter->fontMetrics().elidedText(text, cut, area.width()), &used);
            return text.isEmpty() ? 0 : used.width() + 6;
        };
        const QString mark = index.data(LibraryModel::BaselineRole).toBool() ? "★" : "";
        const int marked = write(line, mark, uiFont(11), theme.muted, Qt::AlignRight);
        write(line.adjusted(0, 0, -marked, 0), index.data().toString(), uiFont(13, true), theme.text,
              Qt::AlignLeft);
        line.translate(0, 17);
        const int tagged =
            write(line.adjusted(line.width() / 2, 0, 0, 0), index.data(LibraryModel::TagsRole).toString(),
                  uiFont(11), theme.accent, Qt::AlignRight);
        write(line.adjusted(0, 0, -tagged, 0), index.data(LibraryModel::DetailRole).toString(), uiFont(11),
              theme.muted, Qt::AlignLeft);
        painter->restore();
    }

    void updateEditorGeometry(QWidget* editor, const QStyleOptionViewItem& option,
                              const QModelIndex& /*index*/) const override {
        editor->setGeometry(option.rect.adjusted(textLeft - 4, 2, -4, -18));
    }

protected:
    bool editorEvent(QEvent* event, QAbstractItemModel* model, const QStyleOptionViewItem& option,
                     const QModelIndex& index) override {
        const auto* click =
            event->type() == QEvent::MouseButtonRelease ? static_cast<QMouseEvent*>(event) : nullptr;
        const bool onBox = click != nullptr && click->button() == Qt::LeftButton &&
                           click->pos().x() < option.rect.left() + textLeft;
        const bool space =
            event->type() == QEvent::KeyPress && static_cast<QKeyEvent*>(event)->key() == Qt::Key_Space;
        const bool ticked = index.data(Qt::CheckStateRole).toInt() == Qt::Checked;
        return (onBox || space) &&
               model->setData(index, ticked ? Qt::Unchecked : Qt::Checked, Qt::CheckStateRole);
    }

private:
    static constexpr int textLeft = 38;

    static void paintTick(QPainter& painter, const QRectF& box, const QModelIndex& index) {
        const Theme& theme = Theme::current();
        const QVariant slot = index.data(LibraryModel::ColourRole);
        painter.setPen(slot.isValid() ? theme.run(slot.toInt()) : theme.muted);
        painter.setBrush(slot.isValid() ? theme.run(slot.toInt()) : theme.surface);
        painter.drawRoundedRect(box, 3, 3);
        if (slot.isValid()) {
            painter.setPen(QPen(theme.surface, 2, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
            painter.drawPolyline(QPolygonF({{3.5, 8}, {6.5, 11}, {11.5, 4.5}}).translated(box.topLeft()));
        }
    }
};

} // namespace

LibraryPanel::LibraryPanel(Workspace& workspace) : workspace_(workspace), model_(workspace) {
    setProperty("role", "side");
    setMinimumWidth(180);
    list_->setObjectName("library");
    list_->setAccessibleName("Runs");
    list_->setModel(&model_);
    list_->setItemDelegate(new RunDelegate(list_));
    list_->setUniformItemSizes(true);
    list_->setEditTriggers(QListView::NoEditTriggers);
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    list_->setContextMenuPolicy(Qt::ActionsContextMenu);
    search_->setClearButtonEnabled(true);
    search_->setToolTip("Searches names, tags, notes, devices and status");
    hint_->setObjectName("Library hint");
    hint_->setFont(uiFont(11));
    QComboBox* order = makeChoice("Sort runs", {"Newest", "Name", "s/it"}, [] {});
    connect(order, &QComboBox::currentIndexChanged, this, [this](int index) {
        model_.setOrder(static_cast<LibraryOrder>(index));
        QSettings().setValue("libraryOrder", index);
    });
    order->setCurrentIndex(std::clamp(QSettings().value("libraryOrder").toInt(), 0, order->count() - 1));
    setLayout(columnOf({makeFrame(rowOf({search_, order}, 6), "", {10, 8, 10, 6}), list_,
                        makeFrame(columnOf({hint_}), "", {12, 4, 12, 8})},
                       0));
    addRunActions();

    connect(search_, &QLineEdit::textChanged, &model_, &LibraryModel::setFilter);
    connect(list_, &QListView::doubleClicked, this,
            [this](const QModelIndex& index) { workspace_.show({model_.entry(index.row()).path}); });
    connect(list_->selectionModel(), &QItemSelectionModel::currentChanged, this,
            [this](const QModelIndex& index) {
                current_ = index.isValid() ? model_.entry(index.row()).path : current_;
                refreshState();
            });
    connect(&model_, &LibraryModel::dataChanged, this, &LibraryPanel::refreshState);
    connect(&model_, &LibraryModel::modelReset, this, [this] {
        for (int row = 0; row < model_.rowCount(); ++row) {
            if (model_.entry(row).path == current_) {
                list_->setCurrentIndex(model_.index(row));
            }
        }
        refreshState();
    });
    refreshState();
}

void LibraryPanel::addRunActions() {
    const auto add = [this](const QString& text, const QKeySequence& key,
                            bool (*applies)(const LibraryEntry&),
                            const std::function<void(const LibraryEntry&)>& act) {
        QAction* action = list_->addAction(text, key, this, [this, act] {
            if (list_->currentIndex().isValid()) {
                act(LibraryEntry(model_.entry(list_->currentIndex().row())));
            }
        });
        conditions_.emplace_back(action, applies);
        return action;
    };
    const auto opens = [](const LibraryEntry& entry) { return entry.problem.empty(); };
    add("Show only this run", {}, opens,
        [this](const LibraryEntry& entry) { workspace_.show({entry.path}); });
    add("Use as baseline", Qt::CTRL | Qt::Key_B, opens,
        [this](const LibraryEntry& entry) { workspace_.setBaseline(entry.path); });
    add("Rename", Qt::Key_F2, isEditable,
        [this](const LibraryEntry&) { list_->edit(list_->currentIndex()); });
    add("Notes and tags…", Qt::CTRL | Qt::Key_T, isEditable,
        [this](const LibraryEntry& entry) { editLabels(entry); });
    add("Attach an nvidia-smi log…", {}, isEditable, [this](const LibraryEntry& entry) {
        if (const QString log = QFileDialog::getOpenFileName(this, "Attach an nvidia-smi log");
            !log.isEmpty()) {
            workspace_.attach(entry.path, log);
        }
    });
    add(
        "Re-run with changes…", Qt::CTRL | Qt::SHIFT | Qt::Key_N,
        [](const LibraryEntry& entry) { return entry.info.kind != RunKind::Import; },
        [this](const LibraryEntry& entry) { onRerun(entry); });
    add(
        "Delete", QKeySequence::Delete,
        [](const LibraryEntry& entry) { return entry.info.status != RunStatus::Running; },
        [this](const LibraryEntry& entry) {
            if (model_.remove(list_->currentIndex().row())) {
                onDeleted(qt(entry.info.name));
            }
            refreshState();
        })
        ->setShortcutContext(Qt::WidgetShortcut);
    undo_ = list_->addAction("Undo delete", QKeySequence::Undo, this, [this] { undoDelete(); });
}

void LibraryPanel::undoDelete() {
    model_.undoRemove();
    refreshState();
}

void LibraryPanel::focusSearch() {
    search_->setFocus();
    search_->selectAll();
}

void LibraryPanel::refreshState() {
    const QModelIndex current = list_->currentIndex();
    for (const auto& [action, applies] : conditions_) {
        action->setEnabled(current.isValid() && applies(model_.entry(current.row())));
    }
    undo_->setEnabled(model_.canUndoRemove());
    if (model_.isEmpty()) {
        hint_->setText("No runs yet. Those made here or on the command line appear in this list.");
    } else if (model_.rowCount() == 0 && !search_->text().isEmpty()) {
        hint_->setText("No run matches. Try fewer words.");
    } else {
        hint_->setText("Tick runs to compare them; ★ is the baseline. Right-click for more.");
    }
}

void LibraryPanel::editLabels(const LibraryEntry& entry) {
    auto* dialog = new QDialog(this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle("Notes and tags: " + qt(entry.info.name));
    QLineEdit* tags = makeField("Tags", "Separated by commas");
    tags->setText(list_->currentIndex().data(LibraryModel::TagsRole).toString());
    auto* notes = new QPlainTextEdit(qt(entry.labels.notes));
    nameWidget(notes, "Notes");
    notes->setTabChangesFocus(true);
    auto* form = new QFormLayout(dialog);
    form->addRow("Tags", tags);
    form->addRow("Notes", notes);
    QPushButton* save = makePrimaryButton("Save", [dialog] { dialog->accept(); });
    form->addRow(rowOf({Stretch{}, makeButton("Cancel", [dialog] { dialog->reject(); }), save}));
    save->setDefault(true);
    connect(dialog, &QDialog::accepted, this, [this, tags, notes, path = entry.path] {
        Labels labels{notes->toPlainText().trimmed().toStdString(), {}};
        for (const QString& tag : tags->text().split(',')) {
            labels.tags.push_back(tag.simplified().toStdString());
        }
        std::erase(labels.tags, "");
        model_.setLabels(path, labels);
    });
    dialog->resize(480, 260);
    dialog->open();
}

} // namespace stepscope::ui
