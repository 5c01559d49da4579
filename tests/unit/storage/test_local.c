#include "check.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/parallel.h"
#include "storage/storage.h"

/* These take the place of the C library's, to count flushes and to fail them. */
static atomic_int file_flushes, whole_flushes, flush_errno;

int fsync(int fd)
{
    file_flushes++;
    errno = flush_errno;
    return flush_errno ? -1 : (int)syscall(SYS_fsync, fd);
}

int syncfs(int fd)
{
    (void)fd;
    whole_flushes++;
    return 0;
}

struct fixture {
    void *folder;
    struct storage *storage;
    struct arena arena;
};

static int set_up(void **state)
{
    struct error err;
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    file_flushes = whole_flushes = flush_errno = 0;
    return test_folder_create(&fixture->folder) == 0 && storage_open(fixture->folder, &fixture->storage, &err) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    storage_close(fixture->storage);
    arena_free(&fixture->arena);
    int result = test_folder_remove(&fixture->folder);
    free(fixture);
    return result;
}

static const char *uri(struct fixture *fixture, const char *name)
{
    return arena_format(&fixture->arena, "%s/%s", storage_root(fixture->storage), name);
}

static const char *listing(struct fixture *fixture, const char *folder)
{
    struct error err;
    text_list names = {0};
    const char *joined = "";
    assert_ok(storage_list(fixture->storage, uri(fixture, folder), &names, &err));
    for (size_t i = 0; i < names.count; i++)
        joined = arena_format(&fixture->arena, "%s%s;", joined, names.items[i]);
    text_list_clear(&names);
    return joined;
}

static void roots_are_resolved_and_not_created(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    struct storage *storage;
    assert_int_equal(chdir(fixture->folder), 0);
    assert_ok(storage_put(fixture->storage, uri(fixture, "real/file"), bytes_of_text(""), &err));
    assert_int_equal(symlink("real", "link"), 0);
    const char *const cases[][2] = {
        {"lake", "lake"},        {"./a b//%20/", "a b/%20"},      {"link/new/lake", "real/new/lake"},
        {"new/../link", "real"}, {uri(fixture, "link/"), "real"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(storage_open(cases[i][0], &storage, &err));
        assert_string_equal(storage_root(storage), uri(fixture, cases[i][1]));
        storage_close(storage);
    }
    assert_int_not_equal(access("lake", F_OK), 0);

    static const char *const refused[][2] = {
        {"s3://bucket/lake", "local folder"},
        {"file://host/lake", "local folder"},
        {"", "local folder"},
        {"a#b", "readers cannot"},
        {"\xFF", "readers cannot"},
        {"real/file", "in the way"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_false(storage_open(refused[i][0], &storage, &err));
        assert_non_null(strstr(err.message, refused[i][1]));
    }
    assert_int_equal(chdir("/"), 0);
    assert_string_equal(storage_local_path("file:/a"), "/a");
    assert_null(storage_local_path("s3://a/b"));
}

static void files_are_written_read_listed_and_removed(void **state)
{
    struct fixture *fixture = *state;
    struct storage *storage = fixture->storage;
    struct error err;
    struct download *download;
    struct buffer content = {0};
    char part[3] = "";
    assert_string_equal(listing(fixture, "a"), "");
    assert_ok(storage_put(storage, uri(fixture, "a/2"), bytes_of_text("a longer text"), &err));
    assert_ok(storage_put(storage, uri(fixture, "a/2"), bytes_of_text("two"), &err));
    assert_ok(storage_put(storage, uri(fixture, "a/folder/3"), bytes_of_text(""), &err));
    assert_ok(storage_replace(storage, uri(fixture, "a/1"), bytes_of_text("old"), &err));
    assert_ok(download_open(storage, uri(fixture, "a/1"), &download, &err));
    assert_ok(storage_replace(storage, uri(fixture, "a/1"), bytes_of_text("one"), &err));
    assert_ok(download_read(download, 1, part, 2, &err));
    assert_string_equal(part, "ld");
    assert_false(download_read(download, 2, part, 2, &err));
    download_close(download);

    assert_string_equal(listing(fixture, "a"), "1;2;");
    assert_ok(storage_get(storage, uri(fixture, "a/1"), &content, &err));
    assert_ok(storage_get(storage, uri(fixture, "a/2"), &content, &err));
    assert_string_equal(buffer_text(&content), "onetwo");
    assert_ok(storage_remove(storage, uri(fixture, "a/1"), &err) && storage_remove(storage, uri(fixture, "a/1"), &err));
    assert_false(storage_get(storage, uri(fixture, "a/1"), &content, &err));
    assert_int_equal(err.kind, ERROR_NOT_FOUND);
    assert_ok(storage_sync(storage, &err));
    buffer_free(&content);
}

static void nothing_is_left_of_a_failed_write(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    struct upload *upload;
    struct rlimit usual;
    assert_ok(upload_begin(fixture->storage, uri(fixture, "a/abandoned"), &upload, &err));
    upload_abandon(upload);

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    bool put = storage_put(fixture->storage, uri(fixture, "a/put"), bytes_of_text("too long"), &err);
    bool replaced = storage_replace(fixture->storage, uri(fixture, "a/replaced"), bytes_of_text("too long"), &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(put || replaced);
    assert_non_null(strstr(err.message, "ulimit -f"));
    assert_int_equal(rmdir(storage_local_path(uri(fixture, "a"))), 0);
}

static void a_sync_covers_files_and_new_folders_once(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    assert_ok(storage_put(fixture->storage, uri(fixture, "a/b/1"), bytes_of_text("x"), &err));
    assert_ok(storage_put(fixture->storage, uri(fixture, "a/b/2"), bytes_of_text("x"), &err));
    assert_int_equal(file_flushes, 0);
    assert_ok(storage_sync(fixture->storage, &err) && storage_sync(fixture->storage, &err));
    assert_int_equal(file_flushes, 5); /* two files, b, a and the root */
}

static void a_failed_sync_is_never_forgotten(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    assert_ok(storage_put(fixture->storage, uri(fixture, "1"), bytes_of_text("x"), &err));
    flush_errno = EIO;
    assert_false(storage_sync(fixture->storage, &err));
    flush_errno = 0;
    err = (struct error){0};
    assert_false(storage_sync(fixture->storage, &err));
    assert_non_null(strstr(err.message, "Input/output error"));
}

static bool put_and_sometimes_sync(void *storage, size_t index, struct error *err)
{
    char *name = text_format("%s/%zu/%zu", storage_root(storage), index / 8, index);
    bool ok = storage_put(storage, name, bytes_of_text("x"), err) && (index % 400 != 399 || storage_sync(storage, err));
    free(name);
    return ok;
}

static void many_files_take_few_flushes_and_no_descriptors(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, usual.rlim_max});
    bool ok = parallel_for(4, 800, put_and_sometimes_sync, fixture->storage, &err);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_ok(ok);
    assert_in_range(whole_flushes, 1, 2);
    assert_in_range(file_flushes, 0, 128);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(roots_are_resolved_and_not_created, set_up, tear_down),
        cmocka_unit_test_setup_teardown(files_are_written_read_listed_and_removed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(nothing_is_left_of_a_failed_write, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_sync_covers_files_and_new_folders_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_failed_sync_is_never_forgotten, set_up, tear_down),
        cmocka_unit_test_setup_teardown(many_files_take_few_flushes_and_no_descriptors, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
