package shop;

import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Opens files, and counts the stack traces that the JVM itself gives for those opens. */
public final class Traces {
    private static final String[] PATHS = {"missing", "/dev/null"};
    private static final Map<List<StackTraceElement>, Integer> COUNTS = new HashMap<>();

    private Traces() {}

    /** The first open fails, and its exception has the trace of the second, down to the native method. */
    public static void open() {
        for (String path : PATHS) {
            try {
                new FileInputStream(path).close(); // @open
            } catch (FileNotFoundException expected) {
                COUNTS.merge(Arrays.asList(expected.getStackTrace()), 1, Integer::sum);
            } catch (IOException error) {
                throw new AssertionError(error);
            }
        }
    }

    /** Writes a line for each trace, with its count and then its frames. */
    public static void save() throws IOException {
        List<String> lines = new ArrayList<>();
        COUNTS.forEach((trace, count) -> {
            StringBuilder line = new StringBuilder().append(count);
            for (StackTraceElement frame : trace) {
                line.append(' ').append(frame.getClassName()).append('.').append(frame.getMethodName());
                line.append(':').append(frame.getFileName()).append(':').append(frame.getLineNumber());
            }
            lines.add(line.toString());
        });
        Files.write(Paths.get("traces.txt"), lines);
    }
}
