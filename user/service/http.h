// SPDX-License-Identifier: MIT
/* A small HTTP server on the collection's loop. It never waits for a client. */
#pragma once

#include <netinet/in.h>

#include "base/buffer.h"
#include "base/loop.h"

#define HTTP_MAX_CONNECTIONS 32
#define HTTP_MAX_BODY_BYTES (256 << 10)
#define HTTP_IDLE_S 10

enum http_status {
	HTTP_OK = 200,
	HTTP_BAD_REQUEST = 400,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_BAD_METHOD = 405,
	HTTP_CONFLICT = 409,
	HTTP_TOO_LARGE = 413,
	HTTP_TOO_MANY = 429,
	HTTP_FAILED = 500,
};

/* Its family is AF_UNSPEC for "none". */
union http_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* "ADDR:PORT" with a numeric address or localhost, "[ADDR]:PORT", or "none". */
int http_address_parse(const char *text, union http_address *out);
bool http_address_is_loopback(const union http_address *address);

struct http_request {
	const char *method, *path;
	struct buffer body;
};

/* It, or something later, must answer each request once. */
typedef void http_handler(void *context, struct http_request *request);

struct http_settings {
	const char *option, *purpose; /* for messages */
	union http_address address;
	const char *token; /* that each request must bear, or NULL */
	http_handler *handler;
	void *context;
};

struct http_server;

/* Logs where it listens, or why not. */
int http_open(struct loop *loop, const struct http_settings *settings, struct http_server **out);
/* All requests must have been answered. */
void http_close(struct http_server *server);

/* After either, @request is no longer the caller's. */
void http_answer(struct http_request *request, enum http_status status, const char *content_type,
		 const char *text);
/* Answers {"error": "..."}. */
void http_refuse(struct http_request *request, enum http_status status, const char *format, ...)
	PRINTF_LIKE(3);
