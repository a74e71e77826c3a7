// Plays a training process against the CUPTI stand-in, from a script on standard input with one command a
// line. Times are nanoseconds since `init`. tests/cli/test_collector.py writes the scripts.
#include "core/journal/journal_writer.h"
#include "tests/collector/launch_flood.h"

#include <csignal>
#include <cstdlib>
#include <dlfcn.h>
#include <functional>
#include <iostream>
#include <map>
#include <set>
#include <sstream>
#include <sys/wait.h>
#include <unistd.h>

using namespace stepscope;

namespace {

// Never freed: the collector reads them until the process has gone.
std::set<std::string>& kernelNames = *new std::set<std::string>();

/// As a script does that closes descriptors, and then opens files of its own.
void stealSpoolDescriptor() {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        if (std::error_code closed; std::filesystem::read_symlink(entry, closed).extension() == ".spool") {
            dup2(STDOUT_FILENO, std::stoi(entry.path().filename()));
            std::cout << "stolen" << std::endl;
        }
    }
}

class Player {
public:
    void play(const std::string& line) {
        words_ = std::istringstream(line);
        commands_.at(word())();
    }

private:
    std::string word() {
        std::string text;
        words_ >> text;
        return text;
    }

    std::int64_t number() { return std::stoll(word()); }

    /// A dash stands for a time that CUPTI could not take.
    Nanos cuptiTime() {
        const std::string text = word();
        return text == "-" ? 0 : cuptiOrigin_ + std::stoll(text);
    }

    /// Equal names share one address, as CUPTI's do. A dash stands for null.
    const char* kernelName() {
        std::string name;
        std::getline(words_ >> std::ws, name);
        return name == "-" ? nullptr : kernelNames.insert(name).first->c_str();
    }

    void init() {
        standinInitDriver();
        origin_ = monotonicNow();
        cuptiOrigin_ = standinNow();
        journal_.observed(SettingKey::Device, std::string("cuda:0"));
        journal_.write(JournalRecord("device")
                           .add("kind", "cuda")
                           .add("name", "Stand-in A100")
                           .add("index", 0)
                           .add("uuid", "GPU-aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee")
                           .add("used", true));
    }

    void activity(char kind) {
        const Nanos start = cuptiTime();
        const Nanos end = cuptiTime();
        const auto first = static_cast<unsigned>(number());
        const auto lane = static_cast<unsigned>(number());
        const auto id = static_cast<unsigned>(number());
        if (kind == 'k') {
            standinKernel(kernelName(), start, end, first, lane, id);
        } else if (kind == 'm') {
            standinMemory(static_cast<unsigned>(number()), start, end, first, lane, id);
        } else {
            standinCall(kind == 'd', first, start, end, lane, id);
        }
    }

    /// A dash as its end stands for now.
    void step() {
        const Nanos start = origin_ + number();
        const std::string text = word();
        const Nanos end = text == "-" ? monotonicNow() : origin_ + std::stoll(text);
        journal_.write(JournalRecord("step").add("index", steps_++).add("start", start).add("end", end));
    }

    void shiftClock() {
        const Nanos change = number();
        standinShiftClock(change);
        cuptiOrigin_ += change;
    }

    static void stop() {
        void* collector = dlopen(std::getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
        const int stopped =
            reinterpret_cast<int (*)(const char*)>(dlsym(collector, "stepscopeCollectorStop"))(nullptr);
        std::cout << "stopped " << stopped << " free " << standinIsFree() << std::endl;
    }

    /// The child does all that a careless one could: it asks for a stop, and runs the exit handlers.
    static void forkChild() {
        if (fork() == 0) {
            stop();
            std::exit(0);
        }
        int status = 0;
        wait(&status);
        std::cout << "child " << status << std::endl;
    }

    std::istringstream words_;
    JournalWriter journal_{std::getenv("STEPSCOPE_JOURNAL_DIR"), "recorder"};
    Nanos origin_ = 0;
    Nanos cuptiOrigin_ = 0;
    int steps_ = 0;
    const std::map<std::string, std::function<void()>> commands_{
        {"init", [this] { init(); }},
        {"runtime", [this] { activity('r'); }}, // start end function thread id
        {"driver", [this] { activity('d'); }},
        {"kernel", [this] { activity('k'); }}, // start end device stream id name
        {"memory", [this] { activity('m'); }}, // start end device stream id direction
        {"other", [this] { standinOtherRecord(static_cast<unsigned>(number())); }},
        {"flood", [this] { test::floodWithLaunches(4, number()); }},
        {"step", [this] { step(); }},
        {"wait",
         [this] {
             std::this_thread::sleep_for(std::chrono::nanoseconds(origin_ + number() - monotonicNow()));
         }},
        {"drop", [this] { standinDropRecords(static_cast<unsigned>(number())); }},
        {"shift", [this] { shiftClock(); }},
        {"fail", standinFailFatally},
        {"resume", standinResume},
        {"takeover", standinTakeOver},
        {"stop", stop},
        {"fork", forkChild},
        {"kill", [] { std::raise(SIGKILL); }},
        {"steal", stealSpoolDescriptor},
    };
};

} // namespace

int main() {
    std::stringstream script;
    script << std::cin.rdbuf();
    Player player;
    for (std::string line; std::getline(script, line);) {
        player.play(line);
    }
}
