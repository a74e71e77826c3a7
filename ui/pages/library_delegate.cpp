#include "ui/pages/library_delegate.h"

#include "ui/models/theme.h"

#include <QMouseEvent>
#include <QPainter>
#include <QRegularExpression>

namespace stepscope::ui {
namespace {

constexpr int textLeft = 38;
constexpr int indent = 14;

void paintTick(QPainter& painter, const QRectF& box, const QVariant& slot) {
    const Theme& theme = Theme::current();
    painter.setPen(slot.isValid() ? theme.run(slot.toInt()) : theme.muted);
    painter.setBrush(slot.isValid() ? theme.run(slot.toInt()) : theme.surface);
    painter.drawRoundedRect(box, 3, 3);
    if (slot.isValid()) {
        painter.setPen(QPen(theme.surface, 2, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
        painter.drawPolyline(QPolygonF({{3.5, 8}, {6.5, 11}, {11.5, 4.5}}).translated(box.topLeft()));
    }
}

void paintFoldMark(QPainter& painter, const QRectF& box, bool unfolded) {
    painter.setPen(QPen(Theme::current().muted, 1.8, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    const QPolygonF mark =
        unfolded ? QPolygonF({{3.5, 6}, {7.5, 10}, {11.5, 6}}) : QPolygonF({{6, 3.5}, {10, 7.5}, {6, 11.5}});
    painter.drawPolyline(mark.translated(box.topLeft()));
}

} // namespace

QString fittedLabel(const LibraryRow& row, const QFontMetrics& metrics, int width) {
    constexpr qsizetype context = 8;
    QString label = row.label;
    if (metrics.horizontalAdvance(label) > width &&
        metrics.horizontalAdvance(label.left(row.differsAt + context) + "…") > width) {
        static const QRegularExpression separator(R"([\s_/-])");
        const qsizetype wordStart = label.lastIndexOf(separator, row.differsAt - 1) + 1;
        const QString tail = "…" + label.mid(std::max(wordStart, row.differsAt - context));
        // Whatever room the tail leaves goes to the start of the name.
        const QString head =
            metrics.elidedText(label, Qt::ElideRight, width - metrics.horizontalAdvance(tail));
        label = head.left(std::max<qsizetype>(head.size() - 1, 0)) + tail;
    }
    return metrics.elidedText(label, Qt::ElideRight, width);
}

QSize LibraryDelegate::sizeHint(const QStyleOptionViewItem& /*option*/, const QModelIndex& /*index*/) const {
    return {1, 48};
}

void LibraryDelegate::paint(QPainter* painter, const QStyleOptionViewItem& option,
                            const QModelIndex& index) const {
    const Theme& theme = Theme::current();
    const LibraryRow& row = model_.rowAt(index.row());
    painter->save();
    if (option.state.testFlag(QStyle::State_Selected)) {
        painter->fillRect(option.rect, theme.tint(theme.accent, 0.12));
    }
    if (option.state.testFlag(QStyle::State_HasFocus)) {
        painter->fillRect(QRect(option.rect.topLeft(), QSize(3, option.rect.height())), theme.accent);
    }
    const QVariant colour = index.data(LibraryModel::ColourRole);
    if (colour.isValid() && !index.siblingAtRow(index.row() + 1).data(LibraryModel::ColourRole).isValid()) {
        painter->fillRect(QRect(option.rect.bottomLeft(), QSize(option.rect.width(), 1)), theme.border);
    }
    painter->setRenderHint(QPainter::Antialiasing);
    const QRect area = option.rect.adjusted(row.isIndented ? indent : 0, 0, 0, 0);
    const QRectF box(area.left() + 12.5, area.top() + 8.5, 15, 15);
    if (row.isHeading()) {
        paintFoldMark(*painter, box, model_.isUnfolded(row.entry.info.name));
    } else {
        paintTick(*painter, box, colour);
    }
    const auto write = [&](QRect place, const QString& text, const QFont& font, const QColor& ink,
                           Qt::Alignment side) {
        painter->setFont(font);
        painter->setPen(ink);
        QRect used;
        painter->drawText(place, (side | Qt::AlignVCenter).toInt() | Qt::TextSingleLine,
                          painter->fontMetrics().elidedText(text, Qt::ElideRight, place.width()), &used);
        return text.isEmpty() ? 0 : used.width() + 6;
    };
    QRect line = area.adjusted(textLeft, 6, -10, -22);
    const QString mark = index.data(LibraryModel::BaselineRole).toBool() ? "★" : "";
    const QRect name = line.adjusted(0, 0, -write(line, mark, uiFont(11), theme.muted, Qt::AlignRight), 0);
    const QFont bold = uiFont(13, true);
    write(name, fittedLabel(row, QFontMetrics(bold), name.width()), bold, theme.text, Qt::AlignLeft);
    line.translate(0, 17);
    const int tagged =
        write(line.adjusted(line.width() / 2, 0, 0, 0), index.data(LibraryModel::TagsRole).toString(),
              uiFont(11), theme.accent, Qt::AlignRight);
    write(line.adjusted(0, 0, -tagged, 0), index.data(LibraryModel::DetailRole).toString(), uiFont(11),
          theme.muted, Qt::AlignLeft);
    painter->restore();
}

void LibraryDelegate::updateEditorGeometry(QWidget* editor, const QStyleOptionViewItem& option,
                                           const QModelIndex& /*index*/) const {
    editor->setGeometry(option.rect.adjusted(textLeft - 4, 2, -4, -18));
}

bool LibraryDelegate::editorEvent(QEvent* event, QAbstractItemModel* /*model*/,
                                  const QStyleOptionViewItem& option, const QModelIndex& index) {
    const LibraryRow row = model_.rowAt(index.row());
    const auto* mouse =
        event->type() == QEvent::MouseButtonRelease ? static_cast<QMouseEvent*>(event) : nullptr;
    const int boxEnd = option.rect.left() + textLeft + (row.isIndented ? indent : 0);
    const bool click = mouse != nullptr && mouse->button() == Qt::LeftButton &&
                       (row.isHeading() || mouse->pos().x() < boxEnd);
    const bool space =
        event->type() == QEvent::KeyPress && static_cast<QKeyEvent*>(event)->key() == Qt::Key_Space;
    if (!click && !space) {
        return false;
    }
    if (row.isHeading()) {
        model_.toggleFold(row.entry.info.name);
        return true;
    }
    const bool ticked = index.data(Qt::CheckStateRole).toInt() == Qt::Checked;
    return model_.setData(index, ticked ? Qt::Unchecked : Qt::Checked, Qt::CheckStateRole);
}

} // namespace stepscope::ui
