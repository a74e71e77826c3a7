#include "core/finetune/worker.h"

#include <cstdlib>
#include <iostream>

namespace {

using namespace stepscope;

constexpr const char* usage = "This program is started by `stepscope finetune`. Its commands are:\n"
                              "  train JOB_FOLDER [finetune's flags]\n"
                              "  gradients JOB_FOLDER [finetune's flags]\n"
                              "  measure [finetune's flags]\n";

int trainWithJournal(const std::filesystem::path& folder, const FinetuneSpec& spec) {
    const char* journalFolder = std::getenv("STEPSCOPE_JOURNAL_DIR");
    JournalWriter journal(journalFolder != nullptr ? journalFolder : folder, "worker");
    JournalRecord end("end");
    int status = 0;
    try {
        finetune::checkTorchVersion();
        finetune::train(finetune::Job::load(folder, spec), journal);
        end.add("status", "complete");
    } catch (const std::exception& failure) {
        if (finetune::isOutOfMemory(failure)) {
            journal.fact(FactKey::OutOfMemory, true);
            journal.fact({FactKey::OutOfMemory, "message"}, std::string(failure.what()).substr(0, 300));
        }
        end.add("status", "failed").add("message", finetune::describeFailure(failure));
        status = 1;
    }
    journal.write(end.add("time", monotonicNow()));
    return status;
}

int runCommand(const std::vector<std::string>& arguments) {
    const std::string command = arguments.empty() ? "" : arguments.front();
    const auto specAfter = [&](int taken) {
        FinetuneSpec spec = specFromArguments({arguments.begin() + taken, arguments.end()});
        validate(spec);
        return spec;
    };
    if (command == "train" && arguments.size() >= 2) {
        return trainWithJournal(arguments[1], specAfter(2));
    }
    finetune::checkTorchVersion();
    if (command == "gradients" && arguments.size() >= 2) {
        const std::filesystem::path folder = arguments[1];
        finetune::writeGradients(finetune::Job::load(folder, specAfter(2)), folder / "gradients.safetensors");
    } else if (command == "measure") {
        std::cout << finetune::measureDevice(specAfter(1));
    } else {
        std::cerr << usage;
        return 2;
    }
    return 0;
}

} // namespace

int main(int argc, char** argv) {
    try {
        return runCommand({argv + 1, argv + argc});
    } catch (const std::exception& failure) {
        std::cerr << finetune::describeFailure(failure) << '\n';
        return 1;
    }
}
