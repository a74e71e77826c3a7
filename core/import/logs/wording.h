#pragma once

#include <string>
#include <string_view>

// What the words of a bar's label or a scalar's tag say about it.
namespace stepscope::logs {

struct Wording {
    bool training = false;
    bool evaluation = false;
    bool preparation = false; ///< Or any other work that is neither of those.
    bool epoch = false;
    bool step = false;
    bool loss = false;

    [[nodiscard]] bool otherWork() const { return evaluation || preparation; }
};

/// Goes by whole words, so "workload" says nothing. After a loss, the words name values and no longer the
/// work: "loss=0.3 val_loss=0.4" is drawn during training.
Wording wordingOf(std::string_view label);
/// Every word counts, as in "Loss/val".
Wording wordingOfTag(std::string_view tag);

/// For a line such as "Epoch 2/10" or "Running evaluation", which announces work. Says nothing for others.
Wording wordingOfHeading(std::string_view line);

/// Whether a bar with this unit counts data, such as bytes or examples, and not steps.
bool countsData(std::string_view unit);

/// Text from a log, fit to be stored and shown.
std::string inQuotes(std::string_view text);

} // namespace stepscope::logs
