package threads;

import java.io.FileInputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import shop.Rounds;

/** Leaks from virtual threads: one that has never parked, one that has, and one that parks inside the JDK's call. */
public final class VirtualThreads {
    private static final List<Object> KEPT = new CopyOnWriteArrayList<>();

    private VirtualThreads() {}

    static Object fresh() throws Exception {
        return new FileInputStream("/dev/null"); // @fresh
    }

    static Object parked() throws Exception {
        Thread.sleep(20);
        return new FileInputStream("/dev/null"); // @parked
    }

    /** The JVM brings a short stack back whole, so this one is made deep. */
    static Object nested(int depth, Callable<Object> leak) throws Exception {
        return depth == 0 ? leak.call() : nested(depth - 1, leak); // @nested
    }

    static Thread start(Callable<Object> leak) {
        return Thread.startVirtualThread(new FutureTask<>(() -> KEPT.add(nested(200, leak)))); // @started
    }

    public static void main(String[] arguments) throws Throwable {
        ServerSocket server = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
        Rounds.serve(() -> {
            start(VirtualThreads::fresh).join();
            start(VirtualThreads::parked).join();
            Thread acceptor = start(() -> server.accept()); // @accept
            while (acceptor.getState() != Thread.State.WAITING) {
                Thread.sleep(1);
            }
            new Socket(server.getInetAddress(), server.getLocalPort()).close();
            acceptor.join();
        });
    }
}
