#pragma once

#include "ui/models/library_model.h"

#include <QStyledItemDelegate>

namespace stepscope::ui {

/// A tick box in the run's colour, or a sweep's fold mark; then the name, and a line of detail.
class LibraryDelegate : public QStyledItemDelegate {
public:
    LibraryDelegate(LibraryModel& model, QObject* parent) : QStyledItemDelegate(parent), model_(model) {}

    [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override;
    void paint(QPainter* painter, const QStyleOptionViewItem& option,
               const QModelIndex& index) const override;
    void updateEditorGeometry(QWidget* editor, const QStyleOptionViewItem& option,
                              const QModelIndex& index) const override;

protected:
    bool editorEvent(QEvent* event, QAbstractItemModel* model, const QStyleOptionViewItem& option,
                     const QModelIndex& index) override;

private:
    LibraryModel& model_;
};

/// The label cut to `width`, keeping the place where it differs from its likes.
QString fittedLabel(const LibraryRow& row, const QFontMetrics& metrics, int width);

} // namespace stepscope::ui
