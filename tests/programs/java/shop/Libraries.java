package shop;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.io.FileUtils;

/** Leaks through a real library, whose line also serves a caller that closes what it gets. */
public final class Libraries {
    private static final List<Object> KEPT = new ArrayList<>();

    private Libraries() {}

    public static void main(String[] arguments) throws Throwable {
        File file = File.createTempFile("lines", ".txt", new File("."));
        Rounds.serve(() -> {
            FileUtils.lineIterator(file).close(); // @tidy
            KEPT.add(FileUtils.lineIterator(file)); // @leak
        });
    }
}
