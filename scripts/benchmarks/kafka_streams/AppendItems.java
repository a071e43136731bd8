import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The least that Kafka Streams can do with a clickstream, exactly once: append each item to its
 * key's state, and answer a share of the events. It prints how many events it has taken.
 *
 * <p>Arguments: the brokers, the input topic, the output topic (also the group), that share, and
 * a folder for its locks.
 */
public class AppendItems extends ContextualProcessor<String, byte[], String, byte[]> {
  /** The fields that are bound, of a plain event or of a Segment call. Jackson skips the rest. */
  public static class Event {
    public String key, item, ts, userId, anonymousId, event, timestamp;
    public Page properties;
  }

  /** The properties of a Segment call. */
  public static class Page {
    public String path;
  }

  /** An output. */
  public record Answer(String key, String end, int size) {}

  static final ObjectMapper JSON =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
  static final ObjectReader EVENTS = JSON.readerFor(Event.class);
  static double outputsPerEvent, owed;
  static long taken;

  KeyValueStore<String, String> sequences;

  @Override
  public void init(ProcessorContext<String, byte[]> context) {
    super.init(context);
    sequences = context.getStateStore("sequences");
  }

  @Override
  public void process(Record<String, byte[]> record) {
    try {
      Event event = EVENTS.readValue(record.value());
      String key = either(event.key, either(event.userId, event.anonymousId));
      String item = either(event.item, event.event);
      item = item != null ? item : event.properties.path;
      String before = sequences.get(key);
      String items = before == null ? item : before + " " + item;
      sequences.put(key, items);
      if ((owed += outputsPerEvent) >= 1) {
        owed -= 1;
        Answer answer = new Answer(key, either(event.ts, event.timestamp), items.length());
        context().forward(record.withValue(JSON.writeValueAsBytes(answer)));
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    if (++taken % 2000 == 0) System.out.println("taken " + taken);
  }

  static String either(String first, String second) {
    return first != null ? first : second;
  }

  public static void main(String[] arguments) {
    outputsPerEvent = Double.parseDouble(arguments[3]);
    var text = Serdes.String();
    var bytes = Serdes.ByteArray();
    var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("sequences"), text, text);
    var topology =
        new Topology()
            .addSource("events", text.deserializer(), bytes.deserializer(), arguments[1])
            .addProcessor("append", AppendItems::new, "events")
            .addStateStore(store.withCachingEnabled(), "append")
            .addSink("answers", arguments[2], text.serializer(), bytes.serializer(), "append");
    var config = new Properties();
    config.put("bootstrap.servers", arguments[0]);
    config.put("application.id", arguments[2]);
    config.put("processing.guarantee", "exactly_once_v2");
    config.put("commit.interval.ms", 2000);
    config.put("producer.batch.size", 256 * 1024);
    config.put("state.dir", arguments[4]);
    new KafkaStreams(topology, config).start();
    System.out.println("joining the group");
  }
}
