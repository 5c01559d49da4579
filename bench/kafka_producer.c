/*
 * kafka_producer BROKERS TOPIC FILE: sends each line of the file, which is a key, a tab and a value, through librdkafka
 * in one transaction. An empty value is a tombstone. It has the settings of Calve's producer.
 */
#include <fcntl.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PATIENCE_MS 60000

static int fails(rd_kafka_error_t *error)
{
    if (error)
        fprintf(stderr, "%s\n", rd_kafka_error_string(error));
    return error != NULL;
}

int main(int count, char **arguments)
{
    struct stat file;
    int fd = count == 4 ? open(arguments[3], O_RDONLY) : -1;
    if (fd < 0 || fstat(fd, &file) != 0)
        return 2;
    char *at = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    const char *settings[][2] = {{"bootstrap.servers", arguments[1]},
                                 {"transactional.id", arguments[2]},
                                 {"compression.type", "lz4"},
                                 {"partitioner", "murmur2"},
                                 {"linger.ms", "5"},
                                 {"queue.buffering.max.messages", "16384"},
                                 {"retry.backoff.ms", "20"},
                                 {"socket.nagle.disable", "true"},
                                 {"transaction.timeout.ms", "900000"}};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        rd_kafka_conf_set(conf, settings[i][0], settings[i][1], NULL, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, arguments[2], NULL);
    const struct rd_kafka_metadata *metadata;
    if (at == MAP_FAILED || rd_kafka_metadata(client, 0, topic, &metadata, PATIENCE_MS) ||
        fails(rd_kafka_init_transactions(client, PATIENCE_MS)) || fails(rd_kafka_begin_transaction(client)))
        return 1;

    for (const char *end = at + file.st_size; at < end;) {
        char *value = (char *)memchr(at, '\t', (size_t)(end - at)) + 1;
        char *last = memchr(value, '\n', (size_t)(end - value));
        if (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, 0, last > value ? value : NULL, (size_t)(last - value), at,
                             (size_t)(value - 1 - at), NULL) == 0)
            at = last + 1;
        else if (rd_kafka_last_error() == RD_KAFKA_RESP_ERR__QUEUE_FULL)
            rd_kafka_poll(client, 1);
        else
            return 1;
    }
    return fails(rd_kafka_commit_transaction(client, -1));
}
