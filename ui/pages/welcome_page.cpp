#include "ui/pages/welcome_page.h"

namespace stepscope::ui {
namespace {

QFrame* actionCard(const QString& title, const QString& text, QPushButton* button) {
    QFrame* card = makeFrame(columnOf({makeHeading(title, 15), makeParagraph(text), Stretch{}, button}, 10),
                             "card", {18, 16, 18, 18});
    card->setFixedSize(250, 176);
    return card;
}

QLabel* centred(QLabel* label) {
    label->setAlignment(Qt::AlignCenter);
    return label;
}

} // namespace

QWidget* makeWelcomePage(const Handler& runDemo, const Handler& recordScript, const Handler& openFile) {
    QLabel* logo = makeLabel();
    logo->setPixmap(QIcon(":/icons/stepscope.svg").pixmap(56, 56));
    QBoxLayout* ways = rowOf(
        {Stretch{},
         actionCard(
             "See how it works",
             "Two short, real fine-tunes run on this machine, then open side by side. Nothing is downloaded.",
             makePrimaryButton("Run the demo", runDemo)),
         actionCard("Profile your training",
                    "Your script runs unchanged, in its own environment. A few dozen steps are enough.",
                    makeButton("Record a script", recordScript)),
         actionCard("Look at a recording",
                    "A run from another machine, a notebook's recording, or a PyTorch profiler trace.",
                    makeButton("Open a file…", openFile)),
         Stretch{}},
        12);
    QWidget* page = makeScrolling(columnOf(
        {Stretch{}, centred(logo), centred(makeHeading("Why is my training slow?", 24)),
         centred(makeParagraph(
             "Stepscope names the cause, says whether the speed is to be expected, and explains "
             "why two runs differ.")),
         ways,
         centred(makeParagraph("You can also drop files on this window, or tick saved runs on the left.")),
         Stretch{}},
        16));
    nameWidget(page, "Welcome");
    return page;
}

QString shortcutsText() {
    QString text = "<table cellspacing=6>";
    for (const auto& [keys, effect] : {std::pair{"Drag, A and D", "Pan a chart or the timeline"},
                                       {"Ctrl+wheel, W and S", "Zoom"},
                                       {"Double-click, 0", "Reset the zoom"},
                                       {"Shift+drag", "Select a range; figures and tables follow it"},
                                       {"Esc", "Clear the selected range"},
                                       {"F", "Fit the timeline to what is picked"},
                                       {"Comma, full stop", "Pick the previous or next interval"},
                                       {"Space", "Tick the current run"},
                                       {"Ctrl+1 to Ctrl+5", "Go to a page"},
                                       {"Alt+Left", "Go back"},
                                       {"Ctrl+F", "Search the page; again, search the runs"},
                                       {"Ctrl+C", "Copy a table's rows"}}) {
        text += QString("<tr><td style='white-space:pre'><b>%1</b> &nbsp;</td><td "
                        "style='white-space:pre'>%2</td></tr>")
                    .arg(keys, effect);
    }
    return text + "</table>";
}

} // namespace stepscope::ui
