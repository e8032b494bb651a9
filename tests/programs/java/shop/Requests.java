package shop;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URL;
import java.util.ArrayList;
import java.util.List;

/** One caller dials a connection and gives it back to the JDK's pool. The next takes it, and never reads its response. */
public final class Requests {
    private static final List<Object> KEPT = new ArrayList<>();

    private Requests() {}

    static void tidy(URL url) throws IOException {
        try (InputStream body = url.openStream()) { // @tidy
            body.read();
        }
    }

    static void careless(URL url) throws IOException {
        KEPT.add(url.openStream()); // @leak
    }

    public static void main(String[] arguments) throws Throwable {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, 1);
            exchange.getResponseBody().write(0);
            exchange.close();
        });
        server.start();
        URL url = URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/").toURL();
        Rounds.serve(() -> {
            tidy(url);
            careless(url);
        });
    }
}
