package shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** Does one round of work for each line of input, or a single one if fdtrace has launched the program. */
public final class Rounds {
    public interface Work {
        void run() throws Throwable;
    }

    private Rounds() {}

    public static void serve(Work round) throws Throwable {
        if (System.getenv("ONE_ROUND") != null) {
            round.run();
            return;
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (System.out.println("waiting"); input.readLine() != null; System.out.println("waiting")) {
            round.run();
        }
    }
}
