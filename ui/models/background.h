#pragma once

#include <QElapsedTimer>
#include <QString>
#include <QThreadPool>

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

namespace stepscope::ui {

/// Work under way on another thread.
struct Task {
    QString title; ///< Empty for work that the status bar should not mention.
    QElapsedTimer age;
    std::atomic<double> share = -1; ///< From 0 to 1; negative while unknown.
    std::atomic<bool> stopped = false;
    std::function<void(const QString&)> onFailure;

    /// The work calls this to report progress. It throws once the task is stopped, which ends the work.
    void report(double done);
    /// The user's Cancel. The failure handler gets an empty message.
    void cancel();
};

/// The unfinished tasks, oldest first. For the GUI thread only.
const std::vector<std::shared_ptr<Task>>& activeTasks();

/// Not the global pool: Qt paints and converts images on that one, and the GUI thread waits for it.
QThreadPool& backgroundThreads();

/// Runs one piece of work at a time off the GUI thread. A new request cancels the one before.
class Background {
public:
    using Delivery = std::function<void()>;

    Background() = default;
    ~Background() { stop(); }
    Background(const Background&) = delete;
    Background& operator=(const Background&) = delete;

    /// What `work` returns is called on the GUI thread, unless the task was stopped or replaced.
    void start(const QString& title, std::function<Delivery(Task&)> work,
               std::function<void(const QString&)> onFailure);
    void stop();
    [[nodiscard]] bool busy() const { return task_ && !task_->stopped; }

private:
    std::shared_ptr<Task> task_;
};

} // namespace stepscope::ui
