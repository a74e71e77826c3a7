#include "ui/pages/library_panel.h"

#include "ui/models/theme.h"
#include "ui/pages/library_delegate.h"

#include <QDialog>
#include <QFileDialog>
#include <QFormLayout>
#include <QPlainTextEdit>
#include <QSettings>

namespace stepscope::ui {

namespace {

std::string identityOf(const LibraryRow& row) {
    return row.isHeading() ? row.entry.info.name : row.entry.path.string();
}

} // namespace

LibraryPanel::LibraryPanel(Workspace& workspace) : workspace_(workspace), model_(workspace) {
    setProperty("role", "side");
    setMinimumWidth(180);
    list_->setObjectName("library");
    list_->setAccessibleName("Runs");
    list_->setModel(&model_);
    list_->setItemDelegate(new LibraryDelegate(model_, list_));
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
    connect(list_, &QListView::doubleClicked, this, [this](const QModelIndex& index) {
        if (!model_.rowAt(index.row()).isHeading()) {
            workspace_.show({model_.entry(index.row()).path});
        }
    });
    connect(list_->selectionModel(), &QItemSelectionModel::currentChanged, this,
            [this](const QModelIndex& index) {
                current_ = index.isValid() ? identityOf(model_.rowAt(index.row())) : current_;
                refreshState();
            });
    connect(&model_, &LibraryModel::dataChanged, this, &LibraryPanel::refreshState);
    connect(&model_, &LibraryModel::modelReset, this, [this] {
        // A ticked run moves to the top, and the view must not follow it there.
        list_->setAutoScroll(false);
        for (int row = 0; row < model_.rowCount(); ++row) {
            if (identityOf(model_.rowAt(row)) == current_) {
                list_->setCurrentIndex(model_.index(row));
            }
        }
        list_->setAutoScroll(true);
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
        action->setEnabled(current.isValid() && !model_.rowAt(current.row()).isHeading() &&
                           applies(model_.entry(current.row())));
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
