#include "ui/pages/estimate_page.h"

#include "core/base/units.h"
#include "core/jobs/estimate.h"
#include "core/report/metrics.h"
#include "core/spec/presets.h"
#include "ui/models/command_words.h"
#include "ui/models/prose.h"

namespace stepscope::ui {
namespace {

constexpr const char* thisMachine = "This machine (measured)";

} // namespace

EstimatePage::EstimatePage()
    : form_(new SpecForm({"--model", "--batch", "--seq-len", "--precision", "--grad-accum", "--freeze-layers",
                          "--grad-checkpointing", "--steps", "--lora-rank"},
                         toWords(presetNames()), [this] { settle_.start(); })),
      device_(makeChoice("Device to estimate for", {}, [this] { settle_.start(); })) {
    settle_.setSingleShot(true);
    settle_.setInterval(400);
    connect(&settle_, &QTimer::timeout, this, &EstimatePage::estimate);
    problem_->setObjectName("Estimate problem");
    problem_->hide();

    QFrame* question = makeFrame(
        columnOf({makeHeading("How long should a step take?", 18),
                  makeParagraph("The model's arithmetic, set against a device's peak. Nothing is trained."),
                  form_, labelled("Device", device_), problem_}),
        "card", {20, 16, 20, 16});
    QBoxLayout* figures = rowOf({});
    for (FigureTile*& tile : tiles_) {
        figures->addWidget(tile = new FigureTile, 1);
    }
    result_ = makeFrame(columnOf({figures, text_}, 12), "card", {20, 16, 20, 16});
    result_->hide();
    for (QFrame* card : {question, result_}) {
        card->setMaximumWidth(860);
    }
    fillWith(this, makeScrolling(columnOf({question, result_, Stretch{}}, 10)));
}

void EstimatePage::showEvent(QShowEvent* /*event*/) {
    if (device_->count() > 0) {
        return;
    }
    try {
        setChoices(device_, toWords(knownDeviceNames()) << thisMachine);
    } catch (const std::runtime_error& error) {
        problem_->setText(error.what());
        problem_->show();
        return;
    }
    device_->setCurrentIndex(std::max(device_->findText("A100", Qt::MatchContains), 0));
    form_->write({.model = "bert", .batch = 32, .steps = 10'000});
    estimate();
}

void EstimatePage::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) {
        showEstimate();
    }
}

void EstimatePage::estimate() {
    settle_.stop();

    const std::string device =
        device_->currentText() == thisMachine ? "" : device_->currentText().toStdString();
    const auto finish = [this](const std::optional<ExpectedSpeed>& speed, const QString& problem) {
        speed_ = speed;
        problem_->setText(problem);
        problem_->setVisible(!problem.isEmpty());
        showEstimate();
    };
    FinetuneSpec spec;
    try {
        form_->readInto(spec);
    } catch (const std::runtime_error& error) {
        finish({}, error.what());
        return;
    }
    estimator_.start(
        "Estimating",
        [=](Task&) -> Background::Delivery {
            return [finish, speed = estimateSpeed(spec, device)] { finish(speed, {}); };
        },
        [finish](const QString& message) { finish({}, message); });
}

void EstimatePage::showEstimate() {
    if (result_ != nullptr) {
        result_->setVisible(speed_.has_value());
    }
    if (!speed_) {
        return;
    }
    const ExpectedSpeed& speed = *speed_;
    tiles_[0]->setFigure("Realistic step", formatDurationRange(speed.expected), qt(speed.basis));
    tiles_[1]->setFigure("Floor", formatDuration(speed.floor),
                         "A step at the device's peak. No run can be faster.");
    tiles_[2]->setFigure(speed.fits == false ? "Memory: does not fit" : "Memory",
                         speed.memoryBytes ? std::optional(formatBytes(*speed.memoryBytes)) : std::nullopt,
                         "Weights, gradients, optimizer state and activations, estimated.");
    tiles_[3]->setFigure("Parameters",
                         speed.parameters ? std::optional(formatCount(*speed.parameters)) : std::nullopt,
                         "Counted from the model's architecture.");
    const Prose prose(Theme::current(), Prose::Medium::Window);
    text_->setContent(prose.layOut(Document{{.blocks = expectedSpeedBlocks(speed)}}, {}));
}

} // namespace stepscope::ui
