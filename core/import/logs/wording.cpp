#include "core/import/logs/wording.h"

#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/import/logs/text_cursor.h"

namespace stepscope::logs {
namespace {

using WordList = std::initializer_list<std::string_view>;

/// An entry that ends in a dash stands for every word that starts so.
bool isAmong(std::string_view word, WordList list) {
    return std::ranges::any_of(list, [word](std::string_view entry) {
        return entry.ends_with('-') ? word.starts_with(entry.substr(0, entry.size() - 1)) : word == entry;
    });
}

/// In lower case, and split at changes of case too, as in "trainLoss" but not "mAP".
std::vector<std::string> wordsOf(std::string_view text) {
    std::vector<std::string> words;
    char previous = ' ';
    for (const char letter : text) {
        if (isLetter(letter)) {
            if (!isLetter(previous) || (previous >= 'a' && letter < 'a' && words.back().size() > 1)) {
                words.emplace_back();
            }
            words.back() += static_cast<char>(letter | 0x20);
        }
        previous = letter;
    }
    return words;
}

bool namesLoss(std::string_view word) {
    return contains(word, "loss") || word == "nll";
}

bool addWord(Wording& wording, std::string_view word) {
    const auto mark = [word](bool& flag, WordList list) {
        const bool found = isAmong(word, list);
        flag = flag || found;
        return found;
    };
    return mark(wording.training, {"train-", "pretraining", "finetun-", "tuning", "fit", "fitting", "trn"}) ||
           mark(wording.epoch, {"epoch", "epochs", "ep"}) ||
           mark(wording.step, {"step", "steps", "iter", "iters", "iteration-", "update", "updates"}) ||
           mark(wording.evaluation, {"eval-", "val", "valid-", "dev", "test", "testing", "predict-", "infer-",
                                     "sanity", "scoring", "decoding"}) ||
           mark(wording.preparation,
                {"load",    "loading",    "download-",  "upload-",  "fetch-",      "map",        "mapping",
                 "filter-", "tokeniz-",   "tokenis-",   "extract-", "preprocess-", "prepar-",    "generat-",
                 "writing", "saving",     "reading",    "scanning", "caching",     "convert-",   "encoding",
                 "packing", "casting",    "resolving",  "building", "creating",    "computing",  "indexing",
                 "parsing", "formatting", "truncating", "applying", "sampling",    "rendering",  "capturing",
                 "prompts", "quantizing", "merging",    "shards",   "finding",     "flattening", "grouping"});
}

} // namespace

Wording wordingOf(std::string_view label) {
    Wording wording;
    for (const std::string& word : wordsOf(label)) {
        wording.loss = wording.loss || namesLoss(word);
        if (!wording.loss) {
            addWord(wording, word);
        }
    }
    return wording;
}

Wording wordingOfTag(std::string_view tag) {
    Wording wording;
    for (const std::string& word : wordsOf(tag)) {
        wording.loss = wording.loss || namesLoss(word);
        addWord(wording, word);
    }
    return wording;
}

Wording wordingOfHeading(std::string_view line) {
    Wording wording;
    for (const std::string& word : wordsOf(line)) {
        if (!addWord(wording, word) &&
            !isAmong(word, {"of", "start-", "begin-", "running", "run", "on", "set"})) {
            return {};
        }
    }
    return wording;
}

bool countsData(std::string_view unit) {
    return unit == "B" || unit == "iB" ||
           isAmong(lowercase(unit), {"byte-", "example-", "ex", "sample-", "img-", "image-", "tok-", "file-",
                                     "shard-", "doc-", "row-", "line-", "ba", "frame-", "sent-", "word-"});
}

std::string inQuotes(std::string_view text) {
    return "\"" + shortened(printable(maskSecrets(text)), 60) + "\"";
}

} // namespace stepscope::logs
