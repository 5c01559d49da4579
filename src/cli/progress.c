#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/display.h"

#define BAR_CELLS 20
#define NAME_CELLS 24
#define LOG_EVERY_MS 10000

struct copy_start {
    int64_t at_ms, rows;
};

void progress_view_init(struct progress_view *view)
{
    *view = (struct progress_view){.terminal = isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb"),
                                   .logged_ms = clock_steady_ms()};
}

static void forget_copies(struct progress_view *view)
{
    map_free(&view->starts);
    arena_free(&view->arena);
}

void progress_view_end(struct progress_view *view)
{
    if (view->terminal)
        log_footer(NULL);
    forget_copies(view);
}

static void describe_copy(struct progress_view *view, const struct copy_progress *copy, struct buffer *line)
{
    struct copy_start *start = map_get(&view->starts, bytes_of_text(copy->table));
    if (!start) {
        start = arena_alloc(&view->arena, 1, sizeof *start);
        map_put(&view->starts, bytes_of_text(copy->table), start);
    }
    if (!start->at_ms || copy->rows < start->rows)
        *start = (struct copy_start){clock_steady_ms(), copy->rows};
    double seconds = (double)(clock_steady_ms() - start->at_ms) / 1000;
    double rate = seconds > 0 ? (double)(copy->rows - start->rows) / seconds : 0;
    double share = copy->estimated_rows ? MIN((double)copy->rows / (double)copy->estimated_rows, 0.99) : 0;

    if (view->terminal) {
        display_fit(line, copy->table, NAME_CELLS, true);
        buffer_puts(line, " [");
        for (int cell = 0; cell < BAR_CELLS; cell++)
            buffer_u8(line, cell < share * BAR_CELLS ? '#' : '.');
        buffer_puts(line, "] ");
    } else {
        buffer_printf(line, "copying %s: ", copy->table);
    }
    buffer_printf(line, "%s rows", display_count((double)copy->rows).text);
    if (rate > 0)
        buffer_printf(line, ", %s/s", display_count(rate).text);
    if (rate > 0 && copy->estimated_rows > copy->rows)
        buffer_printf(line, ", %s left", display_seconds((double)(copy->estimated_rows - copy->rows) / rate).text);
}

static void describe_task(const struct progress *progress, struct buffer *line)
{
    buffer_printf(line, "%zu table%s", progress->tables, progress->tables == 1 ? "" : "s");
    if (progress->copying)
        buffer_printf(line, ", %zu to copy", progress->copying);
    if (progress->blocked)
        buffer_printf(line, ", %zu blocked", progress->blocked);
    buffer_printf(line, ", %s changes", display_count((double)progress->changes).text);
    if (progress->behind_us > 0)
        buffer_printf(line, ", lag %s", display_seconds((double)(clock_wall_us() - progress->behind_us) / 1e6).text);
    else if (progress->behind_us == 0)
        buffer_puts(line, ", up to date");
    if (progress->waiting_on)
        buffer_printf(line, ", waiting on %s", progress->waiting_on);
}

void progress_view_show(void *self, const struct progress *progress)
{
    struct progress_view *view = self;
    bool logs = !view->terminal && clock_steady_ms() - view->logged_ms >= LOG_EVERY_MS &&
                (progress->copying || progress->changes != view->logged_changes);
    if (!progress->copy_count)
        forget_copies(view);
    struct winsize window = {0};
    if (view->terminal)
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    struct buffer line = {0};
    struct buffer footer = {0};
    for (size_t i = 0; i <= progress->copy_count; i++, line.size = 0) {
        if (i < progress->copy_count)
            describe_copy(view, &progress->copies[i], &line);
        else
            describe_task(progress, &line);
        if (logs)
            log_info("%s", buffer_text(&line));
        /* A line that wrapped could not be erased. */
        display_fit(&footer, buffer_text(&line), window.ws_col ? window.ws_col - 1U : 79, false);
        buffer_u8(&footer, '\n');
    }
    if (view->terminal)
        log_footer(buffer_text(&footer));
    if (logs) {
        view->logged_ms = clock_steady_ms();
        view->logged_changes = progress->changes;
    }
    buffer_free(&line);
    buffer_free(&footer);
}
