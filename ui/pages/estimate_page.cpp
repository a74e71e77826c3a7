#include "ui/pages/estimate_page.h"

#include "core/analysis/speed/expected_speed.h"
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
                         toWords(presetNames()), [this] { debounce_.start(); })),
      device_(makeChoice("Device to estimate for", {}, [this] { debounce_.start(); })) {
    debounce_.setSingleShot(true);
    debounce_.setInterval(400);
    connect(&debounce_, &QTimer::timeout, this, &EstimatePage::estimate);
    problem_->setObjectName("Estimate problem");
    problem_->hide();

    QFrame* question = makeFormCard(
        columnOf({makeHeading("How long should a step take?", 18),
                  makeParagraph("The model's arithmetic, set against a device's peak. Nothing is trained."),
                  form_, labelled("Device", device_), problem_}));
    QBoxLayout* figures = rowOf({});
    for (MetricTile*& tile : tiles_) {
        figures->addWidget(tile = new MetricTile, 1);
    }
    result_ = makeFormCard(columnOf({figures, text_}, 12));
    result_->hide();
    stackCards(this, {question, result_});
}

void EstimatePage::showEvent(QShowEvent* /*event*/) {
    if (device_->count() > 0) {
        return;
    }
    try {
        setChoices(device_, toWords(knownDeviceNames()) << thisMachine);
    } catch (const std::runtime_error& error) {
        setTextOrHide(problem_, error.what());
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
    debounce_.stop();

    const std::string device =
        device_->currentText() == thisMachine ? "" : device_->currentText().toStdString();
    const auto finish = [this](const std::optional<ExpectedSpeed>& speed, const QString& problem) {
        speed_ = speed;
        setTextOrHide(problem_, problem);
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
    tiles_[0]->setMetric("Realistic step", formatTimeRange(speed.expected), qt(speed.basis));
    tiles_[1]->setMetric("Floor", formatDuration(speed.floor),
                         "A step at the device's peak. No run can be faster.");
    tiles_[2]->setMetric(speed.fits == false ? "Memory: does not fit" : "Memory",
                         speed.memoryBytes ? std::optional(formatBytes(*speed.memoryBytes)) : std::nullopt,
                         "Weights, gradients, optimizer state and activations, estimated.");
    tiles_[3]->setMetric("Parameters",
                         speed.parameters ? std::optional(formatCount(*speed.parameters)) : std::nullopt,
                         "Counted from the model's architecture.");
    const Prose prose(Prose::Medium::Window);
    text_->setContent(prose.layOut(Document{{.blocks = expectedSpeedBlocks(speed)}}, {}));
}

} // namespace stepscope::ui
